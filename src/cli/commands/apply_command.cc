#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/interactive.h"
#include "cli/interactive_apply.h"
#include "cli/json.h"
#include "cli/merge_report.h"
#include "cli/output.h"
#include "cli/target.h"
#include "ops/auto_apply.h"

namespace cordon::cli {

int apply_command(const Arguments& arguments) {
  ops::ApplyRequest request;
  bool interactive = false;
  bool yes = false;
  bool json = false;
  Parser parser(
      "apply [NAME] [OPTIONS] [-- PATH...]",
      "Merges a sandbox's staged changes and commits into the real files, in one transaction.",
      "apply --interactive -- src");
  parser.flag("interactive", "show each hunk and conflict, and ask", interactive);
  parser.option("branch", "BRANCH",
                "take all of the work as a branch, and leave the checkout alone",
                [&](const std::string& name) {
                  if (name.empty()) fail("--branch needs a name");
                  request.branch = name;
                });
  parser.flag("markers", "write conflict markers in place of refusing", request.markers);
  parser.flag("yes", "answer every question with yes", yes);
  parser.flag("force", "take the sandbox's version of files that conflict, and suspect changes",
              request.force);
  parser.flag("risky", "also apply what git, editors, shells and agents run by themselves",
              request.risky);
  parser.flag("json", "list what was applied, held back and in conflict as JSON", json);
  const Target target = Target::parse(parser, arguments);
  request.paths = target.paths;
  if (!request.branch.empty() && (interactive || request.markers))
    fail("--branch merges nothing, so it takes neither --interactive nor --markers");
  if (interactive && !yes && !can_ask())
    fail("--interactive needs a terminal; name the paths after -- instead");

  const std::unique_ptr<ops::Sandbox> sandbox = target.open();
  if (sandbox && interactive && !yes) choose_interactively(*sandbox, request);
  ProgressBar bar("applying");
  request.progress = [&](size_t done, size_t total) { bar.update(done, total); };
  const ops::ApplyResult result = sandbox ? sandbox->apply(request) : ops::ApplyResult();
  bar.clear();
  if (json) print(apply_json(result));
  report_apply(result, request, target.name_argument());
  if (!result.applied.empty()) return 0;
  if (result.is_suspect || !result.conflicts.empty() || !result.held.empty() ||
      result.holds_git_back() || !result.apart.empty() || !result.outputs_left.empty())
    return protocol::kExitNegative;
  interactive || result.git_waits || (sandbox && !request.branch.empty())
      ? print_notice("nothing was applied")
      : target.report_nothing_staged();
  return 0;
}

int sync_command(const Arguments& arguments) {
  bool markers = false;
  bool force = false;
  bool json = false;
  Parser parser("sync [NAME] [OPTIONS]",
                "Merges your changes and commits into a sandbox. Your own files are not touched.",
                "sync");
  parser.flag("markers", "write conflict markers in the sandbox in place of refusing", markers);
  parser.flag("force", "take your version of files that conflict", force);
  parser.flag("json", "list what was merged and in conflict as JSON", json);
  const Target target = Target::parse(parser, arguments, Target::Dot::is_default);
  if (markers && force) fail("choose one of --markers and --force");
  const std::unique_ptr<ops::Sandbox> sandbox = target.open();
  if (!sandbox) fail("this workspace has no default sandbox yet; `cordon run` makes it");
  using workspace::OnConflict;
  const ops::SyncResult result = sandbox->sync(
      force ? OnConflict::overwrite : (markers ? OnConflict::mark : OnConflict::refuse));
  if (json) print(sync_json(result));
  report_sync(result, target.name_argument());
  return result.plan.conflicts.empty() ? 0 : protocol::kExitNegative;
}

int auto_apply_command(const Arguments& arguments) {
  const size_t batches =
      ops::auto_apply(policy::SandboxName(arguments.at(0)), STDIN_FILENO, print_notice);
  if (batches > 0)
    print_notice(fmt::format("applied the safe changes in {} {}; `cordon undo --list` shows them",
                             batches, batches == 1 ? "batch" : "batches"));
  return 0;
}

int discard_command(const Arguments& arguments) {
  Parser parser("discard [NAME] [-- PATH...]",
                "Drops a sandbox's staged changes. Its private home and checkpoints stay.",
                "discard -- package-lock.json");
  const Target target = Target::parse(parser, arguments);
  const std::unique_ptr<ops::Sandbox> sandbox = target.open();
  const ops::Discarded result = sandbox ? sandbox->discard(target.paths) : ops::Discarded();
  result.had_changes ? print_notice(target.paths.empty() ? "discarded the staged changes"
                                                         : "discarded the changes to those paths")
                     : target.report_nothing_staged();
  report_discard(result);
  return result.in_use.empty() ? 0 : protocol::kExitNegative;
}

}  // namespace cordon::cli
