#include <malloc.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/output.h"
#include "ops/ssh_config.h"
#include "plan/layers/layers.h"
#include "protocol/outcome.h"
#include "protocol/page_call.h"
#include "runtime/auto_applier.h"
#include "sys/debug_log.h"
#include "sys/fd.h"
#include "sys/process.h"
#include "sys/signals.h"

namespace cordon::cli {
namespace {

std::string help() {
  std::string text = fmt::format(
      "{}\n\nUsage: cordon COMMAND [OPTIONS]\n       cordon [OPTIONS] PROFILE [ARGS...]\n",
      kPurpose);
  for (const Command& command : all_commands()) {
    if (!command.heading.empty()) text += fmt::format("\n{}:\n", command.heading);
    text += fmt::format("  {:<12}{}\n", command.name, command.help);
  }
  text += fmt::format("\nAgents, each run under its profile:\n  {}\n",
                      join_strings(plan::profile_names(), ", "));
  return text +
         "\nStart with `cordon run -- make test`. `cordon COMMAND --help` lists the options.\n";
}

bool is_command(const std::string& word) {
  return std::ranges::count(all_commands(), word, &Command::name) > 0;
}

// In `cordon [OPTIONS] PROFILE [ARGS...]`, all that follows the profile is the agent's.
std::optional<int> run_profile(const Arguments& arguments) {
  const auto first = std::ranges::find_if_not(arguments, is_global_option);
  if (first == arguments.end() || is_command(*first)) return std::nullopt;
  const std::vector<std::string> profiles = plan::profile_names();
  const auto is_profile = [&](const std::string& word) {
    return !is_command(word) && std::ranges::count(profiles, word) > 0;
  };
  if (std::ranges::none_of(arguments, is_profile)) return std::nullopt;
  const std::optional<size_t> count = count_run_options(arguments);
  if (!count || *count == arguments.size() || !is_profile(arguments[*count])) return std::nullopt;
  const auto profile = arguments.begin() + static_cast<ptrdiff_t>(*count);
  return profile_command(*profile, {arguments.begin(), profile}, {profile + 1, arguments.end()});
}

int dispatch(Arguments arguments) {
  if (arguments.empty()) fail("no command was given; try `cordon run`, or `cordon --help`");
  if (const std::optional<int> status = run_profile(arguments)) return *status;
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
  if (name == protocol::kPageCommand) return page_command(arguments);
  if (name == ops::kSshProxyCommand) return ssh_proxy_command(arguments);
  if (name == "__complete") {
    print(complete(arguments));
    return 0;
  }
  if (name == "--help" || name == "-h" || name == "help" || name == "--version") {
    print(name == "--version" ? "cordon " CORDON_VERSION "\n" : help());
    return 0;
  }
  std::vector<std::string> names = plan::profile_names();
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
