// The commands. Each returns its exit status, or throws for an error.
#pragma once

#include <span>

#include "cli/arguments.h"

namespace cordon::cli {

inline constexpr std::string_view kPurpose =
    "Cordon runs a command so that it cannot damage your files, read your secrets or\n"
    "reach the network.";

struct Command {
  std::string_view name;
  int (*perform)(const Arguments& arguments);
  std::string_view help;
  std::string_view heading;  // set on the first command of each group in the help
};

std::span<const Command> all_commands();
// The subcommands of `cordon image`.
std::span<const Command> image_commands();
Help help_of(const Command& command);

int run_command(const Arguments& arguments);
int create_command(const Arguments& arguments);
int exec_command(const Arguments& arguments);
int attach_command(const Arguments& arguments);
int ssh_config_command(const Arguments& arguments);
int ssh_proxy_command(const Arguments& arguments);
int cp_command(const Arguments& arguments);
int stop_command(const Arguments& arguments);
int inspect_command(const Arguments& arguments);
int log_command(const Arguments& arguments);
int approve_command(const Arguments& arguments);
int deny_command(const Arguments& arguments);
int allow_command(const Arguments& arguments);
int publish_command(const Arguments& arguments);
int init_command(const Arguments& arguments);
int trust_command(const Arguments& arguments);
int why_command(const Arguments& arguments);
// `options` are those of `run`, and `arguments` the agent's.
int profile_command(const std::string& profile, Arguments options, Arguments arguments);
// How many of the first arguments are options of `run`. Throws on an unknown one.
std::optional<size_t> count_run_options(const Arguments& arguments);
int learn_command(const Arguments& arguments);
int advise_command(const Arguments& arguments);
int explain_command(const Arguments& arguments);
int diff_command(const Arguments& arguments);
int apply_command(const Arguments& arguments);
int sync_command(const Arguments& arguments);
int auto_apply_command(const Arguments& arguments);
int discard_command(const Arguments& arguments);
int undo_command(const Arguments& arguments);
int history_command(const Arguments& arguments);
int checkpoint_command(const Arguments& arguments);
int rollback_command(const Arguments& arguments);
int fork_command(const Arguments& arguments);
int move_command(const Arguments& arguments);
int rebind_command(const Arguments& arguments);
int ls_command(const Arguments& arguments);
int rm_command(const Arguments& arguments);
int gc_command(const Arguments& arguments);
int image_command(const Arguments& arguments);
int image_build_command(const Arguments& arguments);
int image_commit_command(const Arguments& arguments);
int image_export_command(const Arguments& arguments);
int mcp_command(const Arguments& arguments);
int serve_command(const Arguments& arguments);
int ui_command(const Arguments& arguments);
int page_command(const Arguments& arguments);
int doctor_command(const Arguments& arguments);
int verify_command(const Arguments& arguments);

}  // namespace cordon::cli
