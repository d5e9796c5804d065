// The commands for writing and understanding a policy.
#include <algorithm>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/interactive.h"
#include "cli/json.h"
#include "cli/output.h"
#include "cli/run_options.h"
#include "cli/schema.h"
#include "plan/layers/devcontainer_file.h"
#include "plan/layers/starter_policy.h"
#include "policy/policy_file.h"
#include "policy/settings.h"
#include "runtime/select.h"
#include "state/trust.h"

namespace cordon::cli {
namespace {

plan::Place parse_for_workspace(Parser& parser, const Arguments& arguments) {
  std::optional<std::string> workspace;
  parser.option("workspace", "DIR", "the project (default: the git work tree, else this directory)",
                [&](const std::string& path) { workspace = path; });
  parser.parse(arguments, 0);
  return plan::find_place(workspace);
}

void print_grants(const plan::ProjectPolicy& project) {
  // Compare with the strictest policy so that limits are listed too: they may loosen the user's own
  // settings.
  const policy::Policy strict{.trace = true, .limits = {1, 1, 1, 1, std::chrono::milliseconds(1)}};
  for (const policy::Assignment& each :
       policy::parse_policy_file(project.content, project.path).assignments) {
    if (plan::needs_no_trust(each, strict)) continue;
    print(printable(each.setting->is_switch()
                        ? each.text()
                        : fmt::format("--{} {}", each.option(), shell_word(each.value))) +
          (policy::runs_on_host(each) ? "   (runs on the host, outside the sandbox)\n" : "\n"));
  }
}

// Those in the usual places, and the one that the project's policy names.
std::vector<std::string> devcontainers_to_offer(const std::optional<plan::ProjectPolicy>& project,
                                                const plan::Place& place) {
  const std::string& workspace = place.workspace.path;
  std::vector<std::string> paths = plan::find_devcontainer_files(workspace);
  if (!project) return paths;
  for (const policy::Assignment& each :
       policy::parse_policy_file(project->content, project->path).assignments) {
    if (each.option() != "devcontainer-file") continue;
    std::string path =
        normalize(plan::absolute_path(each.value, workspace, place.caller.home.path));
    if (std::ranges::count(paths, path) == 0) paths.push_back(std::move(path));
  }
  return paths;
}

}  // namespace

int init_command(const Arguments& arguments) {
  bool force = false;
  bool prints = false;
  bool wants_schema = false;
  Parser parser("init [OPTIONS]", "Writes a cordon.toml that fits the project, and trusts it.",
                "init --print");
  parser.flag("force", "replace the one that is there", force);
  parser.flag("print", "only print it", prints);
  parser.flag("schema", "only print the JSON Schema of policy files, for an editor", wants_schema);
  const plan::Place place = parse_for_workspace(parser, arguments);
  if (wants_schema) {
    print(policy_schema_json());
    return 0;
  }
  plan::check_workspace(place);
  const std::string text = plan::starter_policy(plan::starter_lines(place.workspace.path));
  const std::string path = join(place.workspace.path, plan::kProjectPolicyName);
  if (prints) {
    print(text);
    return 0;
  }
  if (force) remove_file(kCurrentDirectory, path);
  if (try_stat(kCurrentDirectory, path))
    fail("{} exists already; --force replaces it, and --print shows the new one", path);
  create_file(kCurrentDirectory, path, text, 0666);
  state::grant_trust(place, text);
  print_notice(fmt::format(
      "wrote {}, and trusted it as it is now; `cordon explain` shows what it allows", path));
  if (!plan::find_devcontainer_files(place.workspace.path).empty())
    print_notice(
        "the project has a dev container; to run in it, uncomment `devcontainer` there, or give "
        "--devcontainer");
  return 0;
}

int trust_command(const Arguments& arguments) {
  bool revokes = false;
  bool yes = false;
  Parser parser(
      "trust [OPTIONS]",
      "Lets the project's cordon.toml and devcontainer.json widen access, for as long as their\n"
      "content stays the same. It lists what that grants.",
      "trust");
  parser.flag("revoke", "take the trust back", revokes);
  parser.flag("yes", "do not ask", yes);
  std::optional<std::string> named;
  parser.option("devcontainer-file", "FILE", "trust only this dev container of the project's",
                [&](const std::string& path) { named = path; });
  const plan::Place place = parse_for_workspace(parser, arguments);
  if (revokes) {
    print_notice(state::revoke_trust(place) ? "the project's files can only narrow access now"
                                            : "it was not trusted");
    return 0;
  }
  const std::optional<plan::ProjectPolicy> project =
      named ? std::nullopt : plan::find_project_policy(place);
  const std::vector<std::string> containers =
      named ? std::vector{plan::named_devcontainer(*named, place)}
            : devcontainers_to_offer(project, place);
  if (!project && containers.empty())
    fail("{} has no {}; `cordon init` writes one", place.workspace.path, plan::kProjectPolicyName);
  const auto offer = [&](const std::string& path, const std::string& container,
                         const std::string& content) {
    if (!yes && can_ask() && ask(printable(fmt::format("trust {}? [y/n]", path)), "yn") != 'y')
      return false;
    flush_output();
    state::grant_trust(place, content, container);
    print_notice(fmt::format("trusted {} as it is now", path));
    return true;
  };
  bool is_accepted = true;
  if (project) {
    print_grants(*project);
    is_accepted = offer(project->path, "", project->content);
  }
  for (const std::string& path : containers) {
    std::optional<plan::ProjectDevcontainer> container;
    try {
      container = plan::read_devcontainer(path, place);
    } catch (const Error& error) {
      if (!project && containers.size() == 1) throw;
      print_notice(fmt::format("not trusted: {}", error.what()));
      continue;
    }
    print(printable(fmt::format("with --devcontainer, {} grants:",
                                relative_to(path, place.workspace.path))) +
          "\n");
    for (const std::string& grant : plan::grants_of(*container))
      print("  " + printable(grant) + "\n");
    is_accepted &= offer(path, path, container->content);
  }
  return is_accepted ? 0 : protocol::kExitNegative;
}

int why_command(const Arguments& arguments) {
  RunOptions options;
  bool json = false;
  Parser parser(
      "why [OPTIONS] PATH|HOST",
      "Names the rule that decides on a path or a host, under the policy that `cordon run` would\n"
      "have with the same options. HOST may be 'POST example.com:8443/path', or a URL.",
      "why ~/.ssh/id_ed25519");
  options.add_all(parser);
  parser.flag("json", "print the answer as JSON", json);
  const Arguments operands = parser.parse(arguments, 2).before;
  if (operands.empty() || operands.front().empty())
    fail("name a path or a host, as in `cordon why .env` or `cordon why example.com`");
  const runtime::RunRequest& request = options.preview();
  for (const std::string& notice : request.policy.notices) print_notice(notice);
  const plan::Explanation explanation =
      plan::explain_subject(join_strings(operands, " "), request.policy, request.place.value(),
                            runtime::explain_sandbox(request));
  if (json) {
    print(why_json(explanation));
    return 0;
  }
  const std::string rule =
      explanation.rule.empty()
          ? "the default"
          : fmt::format("{}  ({})", explanation.rule,
                        explanation.origin.empty() ? "the command line" : explanation.origin);
  print(
      fmt::format("{}: {}\n  why:   {}\n  rule:  {}\n", printable(explanation.subject),
                  paint(explanation.is_allowed() ? Colour::green : Colour::red, explanation.access),
                  printable(explanation.reason), printable(rule)));
  if (!explanation.is_path && explanation.rule.empty() && operands.size() == 1 &&
      operands[0].find(':') == std::string::npos)
    print(fmt::format("  note:  this was taken for a host; for a path, write ./{}\n",
                      printable(operands[0])));
  if (!explanation.remedy.empty())
    print(fmt::format("  allow: {}\n", printable(explanation.remedy)));
  return 0;
}

}  // namespace cordon::cli
