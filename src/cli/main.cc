#include <malloc.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/output.h"
#include "protocol/outcome.h"
#include "runtime/auto_applier.h"
#include "sys/debug_log.h"
#include "sys/fd.h"
#include "sys/process.h"
#include "sys/signals.h"

namespace cordon::cli {
namespace {

std::string help() {
  std::string text = fmt::format("{}\n\nUsage: cordon COMMAND [OPTIONS]\n", kPurpose);
  for (const Command& command : all_commands()) {
    if (!command.heading.empty()) text += fmt::format("\n{}:\n", command.heading);
    text += fmt::format("  {:<12}{}\n", command.name, command.help);
  }
  return text +
         "\nStart with `cordon run -- make test`. `cordon COMMAND --help` lists the options.\n";
}

int dispatch(Arguments arguments) {
  if (arguments.empty()) fail("no command was given; try `cordon run`, or `cordon --help`");
  const auto first = std::ranges::find_if_not(arguments, is_global_option);
  if (first != arguments.end()) std::rotate(arguments.begin(), first, first + 1);
  if (arguments.size() > 1 && arguments[0] == "help")
    arguments[0] = std::exchange(arguments[1], "--help");
  const std::string name = arguments.front();
  arguments.erase(arguments.begin());
  for (const Command& command : all_commands()) {
    if (command.name == name) return command.perform(arguments);
  }
  if (name == runtime::kAutoApplyCommand) return auto_apply_command(arguments);
  if (name == "__complete") {
    print(complete(arguments));
    return 0;
  }
  if (name == "--help" || name == "-h" || name == "help" || name == "--version") {
    print(name == "--version" ? "cordon " CORDON_VERSION "\n" : help());
    return 0;
  }
  std::vector<std::string> names;
  names.reserve(all_commands().size());
  for (const Command& command : all_commands()) names.emplace_back(command.name);
  if (const auto nearest = nearest_word(name, names))
    fail("unknown command '{}'; did you mean {}?", name, *nearest);
  fail("unknown command '{}'; `cordon --help` lists the commands", name);
}

int run_cli(Arguments arguments) {
  if (const std::string wanted = environment_value("CORDON_DEBUG");
      !wanted.empty() && wanted != "0")
    start_debug_log();
  int status = 0;
  try {
    status = dispatch(std::move(arguments));
  } catch (const HelpWanted& wanted) {
    print(wanted.help.text());
  }
  flush_output();
  debug("exiting with status {}", status);
  return status;
}

}  // namespace
}  // namespace cordon::cli

int main(int argc, char** argv) {
  try {
    // A second malloc arena for a short-lived thread only adds page faults.
    mallopt(M_ARENA_MAX, 1);
    cordon::fill_standard_fds();
    // An ignored SIGCHLD is inherited, and would make the kernel discard children's statuses.
    cordon::set_ignored(SIGCHLD, false);
    return cordon::cli::run_cli({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    cordon::cli::print_error(error.what());
    return cordon::protocol::kExitError;
  }
}
