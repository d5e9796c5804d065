#include "cli/commands.h"

#include <array>

#include "base/error.h"

namespace cordon::cli {
namespace {

constexpr auto kCommands = std::to_array<Command>({
    {"run", run_command, "run a command in a sandbox, with its changes staged", "Running"},
    {"create", create_command, "start a sandbox that keeps running"},
    {"exec", exec_command, "run a command in one that is running"},
    {"attach", attach_command, "return to an agent or a detached command"},
    {"ssh-config", ssh_config_command, "make `ssh NAME.cordon` work, for editors"},
    {"cp", cp_command, "copy files into or out of one"},
    {"stop", stop_command, "end all that runs in one"},
    {"diff", diff_command, "show the staged changes", "Changes"},
    {"apply", apply_command, "merge them into the real files"},
    {"sync", sync_command, "merge your own changes into the sandbox"},
    {"discard", discard_command, "drop the staged changes"},
    {"undo", undo_command, "take back the last apply"},
    {"history", history_command, "list an agent's turns, with their files and commands"},
    {"checkpoint", checkpoint_command, "save a sandbox's files"},
    {"rollback", rollback_command, "return it to such a checkpoint, or to before a turn"},
    {"fork", fork_command, "start another sandbox from its files"},
    {"move", move_command, "carry it to another backend"},
    {"rebind", rebind_command, "give it to a project that has moved"},
    {"ls", ls_command, "list the sandboxes", "Watching and steering"},
    {"ui", ui_command, "review and steer all of them in a web page"},
    {"inspect", inspect_command, "show one in full"},
    {"log", log_command, "show or verify its audit log"},
    {"approve", approve_command, "let a connection go on that waits under --ask"},
    {"deny", deny_command, "refuse it"},
    {"allow", allow_command, "add a network rule to a running sandbox"},
    {"publish", publish_command, "offer one of its servers on the host"},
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
    {"image", image_command, "pull, build, export, list or remove images", "This machine"},
    {"doctor", doctor_command, "check what this machine can do"},
    {"verify", verify_command, "prove against decoys that each guard holds"},
});

}  // namespace

std::span<const Command> all_commands() { return kCommands; }

Help help_of(const Command& command) {
  try {
    command.perform({"--help"});
  } catch (const HelpWanted& wanted) {
    return wanted.help;
  }
  fail("the command {} has no help", command.name);
}

}  // namespace cordon::cli
