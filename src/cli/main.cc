#include <malloc.h>

#include <array>

#include "cli/commands.h"
#include "cli/output.h"
#include "sandbox/outcome.h"
#include "sys/error.h"
#include "sys/fd.h"
#include "sys/signals.h"
#include "sys/text.h"

namespace cordon {
namespace {

struct Command {
  std::string_view name;
  int (*perform)(const Arguments& arguments);
  std::string_view help;
  std::string_view heading = {};  // of the group that it begins
};

constexpr auto kCommands = std::to_array<Command>({
    {"run", run_command, "run a command in a sandbox, with its changes staged", "Running"},
    {"create", create_command, "start a sandbox that stays"},
    {"exec", exec_command, "run a command in one that is running"},
    {"cp", cp_command, "copy files into or out of one"},
    {"stop", stop_command, "end all that runs in one"},
    {"diff", diff_command, "show the staged changes", "Changes"},
    {"apply", apply_command, "bring them into the real files"},
    {"discard", discard_command, "drop them"},
    {"undo", undo_command, "take back the last apply"},
    {"checkpoint", checkpoint_command, "save a sandbox's files"},
    {"rollback", rollback_command, "return it to such a checkpoint"},
    {"fork", fork_command, "start another sandbox from its files"},
    {"move", move_command, "carry it to another backend"},
    {"ls", ls_command, "list the sandboxes", "Watching and steering"},
    {"inspect", inspect_command, "show one in full"},
    {"log", log_command, "show or verify its audit log"},
    {"approve", approve_command, "let a connection go on that waits under --ask"},
    {"deny", deny_command, "refuse it"},
    {"allow", allow_command, "add a network rule to a running sandbox"},
    {"rm", rm_command, "remove a sandbox"},
    {"gc", gc_command, "remove old undo data and old, empty sandboxes"},
    {"advise", advise_command, "say which risk and backend suit some work", "Policy"},
    {"init", init_command, "write a cordon.toml that fits the project"},
    {"trust", trust_command, "let the project's cordon.toml widen access"},
    {"explain", explain_command, "show what a run would see and be allowed"},
    {"why", why_command, "name the rule that decides on a path or a host"},
    {"learn", learn_command, "propose a policy from what a command does"},
    {"mcp", mcp_command, "offer a sandbox as tools, over MCP", "For agents"},
    {"serve", serve_command, "offer sandboxes to the E2B SDKs, and over MCP"},
    {"image", image_command, "pull, import, list or remove images", "This machine"},
    {"doctor", doctor_command, "check what this machine can do"},
    {"verify", verify_command, "prove against decoys that each guard holds"},
});

std::string help() {
  std::string text =
      "Cordon runs a command so that it cannot damage your files, read your secrets or\n"
      "reach the network.\n\nUsage: cordon COMMAND [OPTIONS]\n";
  for (const Command& command : kCommands) {
    if (!command.heading.empty()) text += fmt::format("\n{}:\n", command.heading);
    text += fmt::format("  {:<12}{}\n", command.name, command.help);
  }
  return text +
         "\nStart with `cordon run -- make test`. `cordon COMMAND --help` lists the options.\n";
}

int dispatch(Arguments arguments) {
  if (arguments.empty()) fail("no command was given; try `cordon run`, or `cordon --help`");
  if (arguments.size() > 1 && (arguments[0] == "--quiet" || arguments[0] == "help")) {
    std::swap(arguments[0], arguments[1]);
    if (arguments[1] == "help") arguments[1] = "--help";
  }
  const std::string name = arguments.front();
  arguments.erase(arguments.begin());
  for (const Command& command : kCommands) {
    if (command.name == name) return command.perform(arguments);
  }
  if (name == "--help" || name == "-h" || name == "help" || name == "--version") {
    print(name == "--version" ? "cordon " CORDON_VERSION "\n" : help());
    return 0;
  }
  std::vector<std::string> names;
  names.reserve(kCommands.size());
  for (const Command& command : kCommands) names.emplace_back(command.name);
  if (const auto nearest = nearest_word(name, names))
    fail("unknown command '{}'; did you mean {}?", name, *nearest);
  fail("unknown command '{}'; `cordon --help` lists the commands", name);
}

int answer(Arguments arguments) {
  int status = 0;
  try {
    status = dispatch(std::move(arguments));
  } catch (const HelpShown&) {
    status = 0;
  }
  flush_output();
  return status;
}

}  // namespace
}  // namespace cordon

int main(int argc, char** argv) {
  try {
    mallopt(M_ARENA_MAX, 1);  // a second heap for a short-lived thread only costs page faults
    cordon::fill_standard_fds();
    // An ignored SIGCHLD is inherited, and would make the kernel discard children's statuses.
    cordon::set_ignored(SIGCHLD, false);
    return cordon::answer({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    cordon::complain(error.what());
    return cordon::kExitError;
  }
}
