// The commands that act on a running sandbox: exec, attach, cp and stop.
#include <unistd.h>

#include "base/text.h"
#include "cli/attachment.h"
#include "cli/commands.h"
#include "cli/network_summary.h"
#include "cli/output.h"
#include "cli/run_options.h"
#include "cli/target.h"
#include "ops/copy.h"
#include "ops/list.h"
#include "plan/layers/ceiling.h"
#include "policy/settings.h"
#include "policy/units.h"
#include "policy/variables.h"
#include "supervisor/supervisor.h"

namespace cordon::cli {
namespace {

void check_under_ceiling(const policy::Assignment& assignment) {
  const plan::Place place = plan::find_place(std::nullopt);
  const policy::PolicyFile ceiling = plan::load_ceiling(place);
  if (!plan::Ceiling(ceiling, place).admits(assignment)) fail("{} forbids it", plan::kCeilingFile);
}

void add_variable(const std::string& text, std::vector<std::string>& variables) {
  const policy::Variable variable = policy::parse_variable(text);
  check_under_ceiling(policy::assignment_of("env", text));
  if (variable.value || getenv(variable.name.c_str()) != nullptr) {
    variables.push_back(variable.name + "=" +
                        variable.value.value_or(environment_value(variable.name.c_str())));
  } else {
    print_notice(fmt::format("{} is not set, so it is not passed in", variable.name));
  }
}

// As with scp, a colon after a slash is part of a host path.
ops::CopyEnd copy_end(const std::string& argument) {
  const size_t colon = argument.find(':');
  if (colon == std::string::npos || argument.find('/') < colon) return {std::nullopt, argument};
  return {ops::SandboxAddress{colon == 0 ? std::nullopt : sandbox_named(argument.substr(0, colon))},
          argument.substr(colon + 1)};
}

}  // namespace

int exec_command(const Arguments& arguments) {
  client::ExecRequest request;
  bool detaches = false;
  std::string workdir = ".";
  request.prefers_image_workdir = true;
  Parser parser(
      "exec [NAME] [OPTIONS] [-- COMMAND...]",
      "Runs a command (default: your shell) in a sandbox that `cordon create` or `cordon run` has\n"
      "started. Many may run at once.",
      "exec build -- make test");
  parser.flag("detach", "leave it running, with no input or output, and print its process id",
              detaches);
  parser.option("workdir", "DIR", "the directory that it starts in", [&](const std::string& path) {
    workdir = path;
    request.prefers_image_workdir = false;
  });
  parser.option("user", "NAME", "who it runs as: a name or an id, with an optional :GROUP",
                [&](const std::string& name) {
                  if (name.empty()) fail("the name is empty");
                  check_under_ceiling(policy::assignment_of("user", name));
                  request.user = name;
                });
  parser.option("env", "NAME[=VALUE]", "set a variable, or pass yours in",
                [&](const std::string& text) { add_variable(text, request.variables); });
  add_terminal_options(parser, request.terminal);
  const Target target = Target::parse(parser, arguments, Target::Dot::is_default);
  if (detaches && (target.paths.empty() || request.terminal == supervisor::TerminalChoice::always))
    fail("--detach needs a command after --, and gives it no terminal");
  const std::unique_ptr<client::LiveSandbox> live = target.reach();

  request.command = target.paths;
  if (request.command.empty())
    request.command = {"/bin/sh", "-c", R"([ -x "$SHELL" ] && exec "$SHELL"; exec /bin/sh)"};
  request.directory =
      normalize(plan::absolute_path(workdir, live->workdir(current_directory()),
                                    workdir.starts_with('~') ? live->places().home : ""));
  if (const std::string kind = environment_value("TERM"); !kind.empty())
    request.variables.insert(request.variables.begin(), "TERM=" + kind);
  const client::ExecResult result =
      detaches ? live->exec_detached(request) : live->exec(request, print_notice);
  if (!result.outcome.message.empty()) print_error(result.outcome.message);
  for (const std::string& hint : result.outcome.hints) print_notice(hint);
  if (result.pid != 0) print(fmt::format("{}\n", result.pid));
  summarise_live_network(result.incidents, target.address.name ? target.address.name->text() : "");
  pass_on_interrupt(result.outcome.interrupt);
  return result.outcome.exit_code;
}

int attach_command(const Arguments& arguments) {
  Parser parser(
      "attach [NAME]",
      "Returns to the terminal of an agent, or of `cordon run --detach`. Ctrl-\\ detaches again.\n"
      "If the command has ended, this shows its last output, and exits with its status.",
      "attach work");
  const Target target = Target::parse(parser, arguments, Target::Dot::is_default);
  if (!target.paths.empty()) fail("attach takes no command; `cordon exec` runs one");
  const std::unique_ptr<ops::Sandbox> sandbox = target.open();
  if (!sandbox) fail("this workspace has no default sandbox; `cordon ls` lists the others");
  return attach_terminal(*sandbox, supervisor::Session::Role::viewer);
}

int cp_command(const Arguments& arguments) {
  Parser parser(
      "cp [NAME:]PATH [NAME:]PATH",
      "Copies a file or a directory into or out of a sandbox, or between two. :PATH is in the\n"
      "workspace's default sandbox. Symlinks are copied as symlinks.",
      "cp build:report.html .");
  bool risky = false;
  parser.flag("risky", "also write hooks and settings into the real workspace", risky);
  const Arguments operands = parser.parse(arguments, 2).before;
  if (operands.size() < 2) fail("give two paths, as in `cordon cp work:/tmp/result.txt .`");
  ops::copy_across(copy_end(operands[0]), copy_end(operands[1]), risky, print_notice);
  return 0;
}

int stop_command(const Arguments& arguments) {
  std::chrono::milliseconds grace = supervisor::kDefaultGrace;
  bool all = false;
  Parser parser("stop [OPTIONS] [NAME...]",
                "Ends all that runs in sandboxes. Their staged changes and homes stay.",
                "stop build --grace 1s");
  parser.option("grace", "DURATION", "the time between SIGTERM and SIGKILL (default: 5s)",
                [&](const std::string& value) {
                  grace = value == "0" || value == "0s" ? std::chrono::milliseconds(0)
                                                        : policy::parse_duration(value);
                });
  parser.flag("all", "every sandbox that is running", all);
  Arguments names = parser.parse(arguments, SIZE_MAX).before;
  if (all && !names.empty()) fail("give names or --all, not both");
  if (all) names = ops::running_sandboxes();
  if (names.empty() && !all) names = {"."};
  if (!all) {
    for (const std::string& name : names) open_existing(name);
  }
  raise_descriptor_limit();
  std::vector<std::unique_ptr<client::LiveSandbox>> stopping;
  int status = 0;
  for (const std::string& name : names) {
    try {
      const std::unique_ptr<ops::Sandbox> sandbox = open_existing(name);
      if (std::unique_ptr<client::LiveSandbox> live =
              sandbox->reach({.wakes = true, .accepts_any_release = true})) {
        stopping.emplace_back(std::move(live))->stop(grace);
      } else {
        print_notice(fmt::format("{} is not running", sandbox->name()));
      }
    } catch (const Error& error) {
      print_error(error.what());
      status = protocol::kExitError;
    }
  }
  for (const std::unique_ptr<client::LiveSandbox>& live : stopping) live->await_end();
  return status;
}

}  // namespace cordon::cli
