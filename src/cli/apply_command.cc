#include "cli/commands.h"
#include "cli/json.h"
#include "cli/output.h"
#include "cli/summary.h"
#include "cli/target.h"
#include "sys/error.h"
#include "sys/text.h"

namespace cordon {
namespace {

void report_conflicts(const ChangeSet& conflicts) {
  for (const Change& change : conflicts.changes) {
    complain(fmt::format("conflict: {}: {}", listed_path(change), describe(change.conflict)));
  }
  complain(
      "nothing was written. Apply other paths with `-- PATH`, or take the sandbox's versions with "
      "--force");
}

void report_held(const ChangeSet& held) {
  complain("held back as risky; review them, and apply them with --risky:");
  for (const std::string& line : summary_lines(held)) complain("  " + line);
}

}  // namespace

int apply_command(const Arguments& arguments) {
  ApplyRequest request;
  bool json = false;
  Parser parser("apply [NAME] [OPTIONS] [-- PATH...]",
                "Brings a sandbox's staged changes into the real files: all of them, or none.");
  parser.flag("force", "overwrite what has changed on the host meanwhile", request.force);
  parser.flag("risky", "also apply what git, editors, shells and agents run by themselves",
              request.risky);
  parser.flag("json", "list what was applied, held back and in conflict as JSON", json);
  const Target target = Target::parse(parser, arguments);
  request.paths = target.paths;

  const std::unique_ptr<Sandbox> sandbox = target.open();
  const ApplyResult result = sandbox ? sandbox->apply(request) : ApplyResult();
  if (json) print(apply_json(result));
  if (!result.conflicts.empty()) report_conflicts(result.conflicts);
  if (!result.applied.empty()) say("applied: " + tally(result.applied));
  if (!result.held.empty()) report_held(result.held);
  const bool refused = !result.conflicts.empty() || !result.held.empty();
  if (result.applied.empty() && !refused) target.say_nothing_staged();
  return result.applied.empty() && refused ? kExitNegative : 0;
}

int discard_command(const Arguments& arguments) {
  Parser parser("discard [NAME]", "Drops a sandbox's staged changes. Its private home stays.");
  const Target target = Target::parse(parser, arguments);
  const std::unique_ptr<Sandbox> sandbox = target.open();
  const bool had_changes = sandbox && sandbox->discard();
  had_changes ? say("discarded the staged changes") : target.say_nothing_staged();
  return 0;
}

}  // namespace cordon
