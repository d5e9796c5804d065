// The commands that manage whole sandboxes: checkpoint, rollback, fork, move, rm and gc.
#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/interactive.h"
#include "cli/json.h"
#include "cli/output.h"
#include "cli/run_options.h"
#include "cli/target.h"
#include "ops/gc.h"
#include "ops/log.h"
#include "ops/move.h"
#include "policy/settings.h"
#include "policy/units.h"
#include "state/checkpoints.h"

namespace cordon::cli {
namespace {

Arguments parse_two_names(Parser& parser, const Arguments& arguments, std::string_view example) {
  Arguments operands = parser.parse(arguments, 2).before;
  if (operands.size() < 2)
    fail("give two names, as in `cordon {}`, where . is the default sandbox", example);
  return operands;
}

// Stops only a detached sandbox. A foreground `cordon run` is someone's work in progress, so
// removing it is still refused.
void stop_for_removal(const ops::Sandbox& sandbox, bool force) {
  std::unique_ptr<client::LiveSandbox> live;
  try {
    live = sandbox.reach({.timeout = std::chrono::seconds(5), .accepts_any_release = true});
  } catch (const client::NoAnswer&) {
    return;
  }
  if (!live || !live->is_detached()) return;
  if (!force && live->status(true).usage.processes > 0)
    fail("commands are running in {0}; end them with `cordon stop {0}`, or pass --force",
         sandbox.name());
  live->stop({});
  live->await_end();
}

}  // namespace

int checkpoint_command(const Arguments& arguments) {
  Parser parser("checkpoint NAME [LABEL]",
                "Saves a sandbox's staged changes and home, and prints the label. The NAME . is "
                "the\nworkspace's default sandbox.",
                "checkpoint . before-upgrade");
  const Arguments operands = parser.parse(arguments, 2).before;
  const std::optional<policy::SandboxName> label =
      operands.size() > 1 ? std::optional(policy::SandboxName(operands[1])) : std::nullopt;
  print(open_existing(operands.empty() ? "." : operands[0])->checkpoint(label) + "\n");
  return 0;
}

int rollback_command(const Arguments& arguments) {
  Parser parser("rollback NAME LABEL|@TURN",
                "Returns a sandbox to a checkpoint, or its workspace to the state before a turn, "
                "which\nundoes that turn and all later ones. Only an apply changes your own files.",
                "rollback . @3");
  const Arguments operands = parse_two_names(parser, arguments, "rollback . 1");
  const std::unique_ptr<ops::Sandbox> sandbox = open_existing(operands[0]);
  const bool is_turn = ops::TurnNumber::is_written_in(operands[1]);
  const state::RolledBack result = is_turn ? sandbox->rollback(ops::TurnNumber::parse(operands[1]))
                                           : sandbox->rollback(policy::SandboxName(operands[1]));
  for (const std::string& remark : result.remarks()) print_notice(remark);
  print_notice(fmt::format("rolled back to {}{}; what that replaced is in the checkpoint {}",
                           is_turn ? "before " : "", operands[1], state::kBeforeRollback));
  return 0;
}

int fork_command(const Arguments& arguments) {
  Parser parser("fork NAME NEW [--before @TURN]",
                "Makes a new sandbox that starts with another's staged changes and home.",
                "fork . attempt-2");
  std::optional<ops::TurnNumber> before;
  parser.option("before", "@TURN", "give it the workspace as it was before that turn",
                [&](const std::string& turn) { before = ops::TurnNumber::parse(turn); });
  const Arguments operands = parse_two_names(parser, arguments, "fork . attempt-2");
  open_existing(operands[0])->fork(policy::SandboxName(operands[1]), before);
  print_notice(fmt::format("next: `cordon run --name {}`", operands[1]));
  return 0;
}

int move_command(const Arguments& arguments) {
  Parser parser("move NAME --backend BACKEND [OPTIONS]",
                "Carries a sandbox's changes, home and log to another backend, where its later "
                "runs are too.\n"
                "One that `cordon create` started is stopped, and started there with the policy "
                "that it had.",
                "move . --backend vm");
  std::vector<policy::Assignment> options;
  for (const char* name : {"backend", "backend-option", "image", "risk", "hide"}) {
    const policy::Setting& setting = *policy::assignment_of(name, "").setting;
    parser.option(setting.option, setting.value_name, setting.help, [&](const std::string& value) {
      options.push_back({&setting, value});
    });
  }
  Arguments dropped;
  parser.option("without", "OPTION",
                "leave out an option that it had, such as rw, image or profile",
                [&](const std::string& name) {
                  if (name != "profile" && name != "policy") policy::assignment_of(name, "");
                  dropped.push_back(name);
                });
  runtime::RunRequest request;
  add_confirmation_and_progress(parser, request);
  const Arguments operands = parser.parse(arguments, 1).before;
  if (operands.empty())
    fail("name the sandbox, as in `cordon move . --backend vm`, where . is the default one");
  const std::unique_ptr<ops::Sandbox> sandbox = open_existing(operands[0]);
  const bool is_live = ops::move_sandbox(*sandbox, options, dropped, request, print_notice);
  print_notice(
      fmt::format("moved; next: `cordon {} {}`", is_live ? "exec" : "run --name", sandbox->name()));
  return 0;
}

int rebind_command(const Arguments& arguments) {
  std::optional<std::string> workspace;
  Parser parser(
      "rebind NAME [OPTIONS]",
      "Gives a sandbox to this workspace. Sandboxes follow a renamed project by themselves;\n"
      "this is for a move that Cordon cannot prove, such as one to another file system.",
      "rebind app-1f2e3d4c");
  parser.option("workspace", "DIR", "give it to this workspace instead",
                [&](const std::string& path) { workspace = path; });
  const Arguments names = parser.parse(arguments, 1).before;
  if (names.empty()) fail("name the sandbox to rebind; `cordon ls` lists them");
  const std::string name =
      ops::rebind_sandbox(policy::SandboxName(names.front()), workspace, print_notice);
  print_notice(fmt::format(
      "the sandbox now belongs to this workspace; `cordon diff {}` shows its changes", name));
  return 0;
}

int rm_command(const Arguments& arguments) {
  bool force = false;
  Parser parser(
      "rm [OPTIONS] NAME...",
      "Removes sandboxes, with their homes and logs. One that `cordon create` started is stopped\n"
      "first. The NAME . is the workspace's default sandbox.",
      "rm attempt-2");
  bool are_homes = false;
  parser.flag("home", "the names are those of shared homes, such as a profile's", are_homes);
  parser.flag("force", "also if they hold unapplied changes or checkpoints, or run commands",
              force);
  parser.flag("yes", "the same", force);
  const Arguments names = parser.parse(arguments, SIZE_MAX).before;
  if (names.empty()) fail("name the sandboxes to remove; `cordon ls` lists them");
  if (are_homes) {
    for (const std::string& name : names) ops::remove_shared_home(policy::SandboxName(name));
    return 0;
  }
  for (const std::string& name : names) open_existing(name);
  int status = 0;
  for (const std::string& name : names) {
    const std::unique_ptr<ops::Sandbox> sandbox = open_existing(name);
    stop_for_removal(*sandbox, force);
    if (sandbox->directory().is_removed()) {
      ops::forget_log_of(sandbox->directory().name());
      continue;
    }
    const std::string warning = fmt::format(
        "{} holds unapplied changes, checkpoints or files beside the workspace", sandbox->name());
    if (force || !sandbox->holds_work() ||
        (can_ask() && ask(warning + "; remove it? [y/n]", "yn") == 'y')) {
      sandbox->remove();
      continue;
    }
    print_error(warning + ", so it stays; --force removes it");
    status = protocol::kExitNegative;
  }
  return status;
}

int gc_command(const Arguments& arguments) {
  ops::CollectRequest request;
  std::optional<std::chrono::milliseconds> age;
  bool json = false;
  Parser parser("gc [OPTIONS]",
                "Removes old undo data and cached build steps, and old sandboxes that hold no\n"
                "change and no checkpoint.",
                "gc --older-than 7d");
  parser.option("older-than", "DURATION", "what counts as old (default: 30d)",
                [&](const std::string& value) {
                  age = value == "0" ? std::chrono::milliseconds(0) : policy::parse_duration(value);
                });
  parser.flag("force", "also old sandboxes with unapplied changes or checkpoints",
              request.unapplied_too);
  parser.flag("build-cache", "only the cache of `image build`, by default all of it",
              request.only_build_cache);
  parser.flag("dry-run", "only say what would go", request.dry_run);
  parser.flag("json", "print the result as JSON", json);
  parser.parse(arguments, 0);
  if (age || request.only_build_cache) request.older_than = age.value_or(std::chrono::seconds(0));
  const ops::Collected collected = ops::collect_garbage(request, print_notice);
  const std::string_view verb = request.dry_run ? "would remove" : "removed";
  std::string text;
  for (const std::string& name : collected.sandboxes)
    text += fmt::format("{} the sandbox {}\n", verb, name);
  for (const std::string& name : collected.kept)
    text += fmt::format(
        "kept {}, which holds unapplied changes, checkpoints, or files beside the workspace or in "
        "an image\n",
        name);
  if (collected.containers > 0)
    text +=
        fmt::format("{} {} of killed runs\n", verb, count_of(collected.containers, "container"));
  if (collected.machines > 0)
    text += fmt::format("{} {} of killed runs\n", verb, count_of(collected.machines, "machine"));
  if (collected.build_cache > 0 || request.only_build_cache)
    text +=
        fmt::format("{} {} of the build cache\n", verb, count_of(collected.build_cache, "item"));
  if (collected.logs > 0)
    text +=
        fmt::format("{} {} of sandboxes that are gone\n", verb, count_of(collected.logs, "log"));
  if (!request.only_build_cache)
    text += fmt::format("{} {}\n", verb, count_of(collected.undo_records, "undo record"));
  print(json ? collected_json(collected) : text);
  return 0;
}

}  // namespace cordon::cli
