#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/text.h"
#include "cli/build_progress.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/output.h"
#include "cli/run_options.h"
#include "dockerfile/syntax.h"
#include "ops/build.h"
#include "policy/settings.h"
#include "policy/units.h"

namespace cordon::cli {
namespace {

// The options that would do nothing for a build are not offered.
void add_build_policy(Parser& parser, plan::PolicySources& sources) {
  parser.section("Policy");
  parser.option("policy", "FILE", "read this TOML file, and not the project's cordon.toml",
                [&](const std::string& file) { sources.file = file; });
  for (const policy::Setting& setting : policy::policy_settings()) {
    const std::string_view section = setting.section;
    const std::string_view name = setting.option;
    if (section == "network" ? name == "publish" || name.starts_with("endpoint")
                             : section != "limits" && name != "hide" && name != "show" &&
                                   name != "workspace" && name != "backend" && name != "risk")
      continue;
    parser.option(setting.option, setting.value_name, setting.help, [&](const std::string& value) {
      sources.flags.push_back({&setting, setting.is_switch() ? "true" : value});
      policy::policy_of_only(sources.flags.back());
    });
  }
}

// The project is the one that the context lies in, wherever the command is run.
plan::LayeredPolicy load_build_policy(plan::PolicySources sources, const std::string& context) {
  const plan::Caller caller = plan::identify_caller();
  const ResolvedPath directory =
      resolve_path(plan::absolute_path(context, current_directory(), caller.home.path));
  if (directory.is_directory())
    sources.flags.insert(
        sources.flags.begin(),
        policy::assignment_of("workspace", plan::project_around(directory.path, caller)));
  return plan::load_policy(sources);
}

std::pair<std::string, std::optional<std::string>> name_and_value(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == 0 || text.empty()) fail("the name is empty");
  if (equals == std::string::npos) return {text, std::nullopt};
  return {text.substr(0, equals), text.substr(equals + 1)};
}

void add_build_options(Parser& parser, ops::BuildRequest& request) {
  parser.option("file", "FILE", "the Dockerfile, or - for the standard input (also -f)",
                [&](const std::string& file) { request.dockerfile = file; });
  parser.abbreviate('f');
  parser.option("target", "STAGE", "build this stage, and not the last",
                [&](const std::string& stage) { request.target = stage; });
  parser.option("build-arg", "NAME[=VALUE]", "set an ARG, or pass your variable in",
                [&](const std::string& text) {
                  const auto [name, value] = name_and_value(text);
                  if (value || getenv(name.c_str()) != nullptr)
                    request.arguments[name] = value.value_or(environment_value(name.c_str()));
                });
  parser.option("label", "NAME=VALUE", "add a label to the image", [&](const std::string& text) {
    const auto [name, value] = name_and_value(text);
    request.labels.emplace_back(name, value.value_or(""));
  });
  parser.option("no-cache", nullptr, "run every step again",
                [&](const std::string&) { request.uses_cache = false; });
  parser.flag("pull", "pull every image that the Dockerfile names anew", request.pulls_always);
}

}  // namespace

int image_build_command(const Arguments& arguments) {
  ops::BuildRequest request{.name = policy::ImageName("unnamed")};
  plan::PolicySources sources;
  bool agrees = false;
  bool json = false;
  Parser parser("image build [OPTIONS] [-f FILE] DIR NAME",
                "Builds an image from a Dockerfile, with DIR as its context. Each RUN is a\n"
                "sandbox, which has no network unless you allow some.",
                "image build --allow @npm . app");
  add_build_options(parser, request);
  parser.flag("yes", "pull the images that are missing without asking", agrees);
  parser.flag("json", "print the image and the steps as JSON", json);
  add_build_policy(parser, sources);
  const Arguments operands = parser.parse(arguments, 2).before;
  if (operands.size() < 2 || operands[0].empty())
    fail("give a directory and a name, as in `cordon image build . app`");
  request.context = operands[0];
  request.name = policy::ImageName(operands[1]);
  if (request.dockerfile == "-") {
    request.dockerfile.clear();
    request.dockerfile_text = read_all(STDIN_FILENO, dockerfile::kMaxDockerfileBytes);
  }
  plan::LayeredPolicy layered = load_build_policy(std::move(sources), request.context);
  for (const std::string& notice : std::exchange(layered.policy.notices, {})) print_notice(notice);
  request.policy = std::move(layered.policy);
  request.place = std::move(layered.place);
  show_build_progress(request, agrees);
  try {
    const ops::BuildResult result = ops::build_image(request);
    print(json ? build_json(request.name, result)
               : image::short_image_id(result.image.record.id) + "\n");
    print_notice(fmt::format("it holds {}; next: `cordon run --image {}`",
                             policy::format_size(result.image.record.bytes), operands[1]));
    return 0;
  } catch (const ops::StepFailure& failure) {
    print_error(failure.what());
    return failure.exit_code;
  } catch (const Error& error) {
    if (error.code() != EINTR) throw;
    print_error(error.what());
    pass_on_interrupt({SIGINT});
    return protocol::kExitSignalBase + SIGINT;
  }
}

}  // namespace cordon::cli
