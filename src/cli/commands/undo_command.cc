#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/interactive.h"
#include "cli/json.h"
#include "cli/output.h"
#include "cli/table.h"
#include "cli/target.h"
#include "ops/undo.h"
#include "workspace/git/refs.h"

namespace cordon::cli {
namespace {

std::string describe_undone_ref(const workspace::RefChange& ref) {
  const std::string name = ref.name == "HEAD" ? ref.name : workspace::brief_ref(ref.name);
  return ref.after.empty()
             ? "delete " + name
             : fmt::format("move {} back to {}", name, workspace::brief_ref(ref.after));
}

int list_applies(const Target& target, bool json) {
  const std::vector<ops::PastApply> applies = ops::list_applies(target.address, print_notice);
  if (json) {
    print(applies_json(applies));
    return 0;
  }
  if (applies.empty()) print_notice("there is no apply to undo");
  std::vector<std::vector<std::string>> rows = {{"WHEN", "SANDBOX", "APPLIED"}};
  for (const ops::PastApply& each : applies)
    rows.push_back({age_of(each.time), each.sandbox, printable(each.summary)});
  if (!applies.empty()) print_table(rows);
  return 0;
}

}  // namespace

int undo_command(const Arguments& arguments) {
  workspace::UndoJob job;
  bool list = false;
  bool json = false;
  Parser parser(
      "undo [NAME] [OPTIONS]",
      "Takes back the last apply into this workspace, or the last one of the sandbox NAME.",
      "undo");
  parser.flag("list", "list the applies that can be undone, the latest first", list);
  parser.flag("dry-run", "only show what an undo would do", job.is_dry_run);
  parser.flag("force", "also overwrite the files that were edited since", job.force);
  parser.flag("json", "print the result as JSON", json);
  const Target target = Target::parse(parser, arguments);
  if (!target.paths.empty()) fail("undo takes a whole apply back, and no paths");
  if (list) return list_applies(target, json);
  ProgressBar bar("undoing");
  job.progress = [&](size_t done, size_t total) { bar.update(done, total); };
  const ops::UndoResult result = ops::undo_last_apply(target.address, job, print_notice);
  const workspace::Undone& undone = result.undone;
  bar.clear();
  if (json) print(undo_json(result, job.is_dry_run));
  if (!result.apply) {
    print_error("there is no apply to undo");
    return protocol::kExitNegative;
  }
  for (const std::string& path : undone.edited)
    print_error(fmt::format("conflict: {}: edited since the apply", workspace::quote_path(path)));
  if (!undone.edited.empty()) {
    print_error(
        "nothing was written. --force overwrites the edits to files, and leaves refs that have "
        "moved");
    return protocol::kExitNegative;
  }
  for (const std::string& ref : undone.kept_refs)
    print_error(fmt::format("{} has moved since the apply, and stays", ref));
  if (!job.is_dry_run) {
    print_notice(
        fmt::format("took back {} from {}; it is not staged again, and its files are kept in {}",
                    result.apply->summary, result.apply->sandbox, result.kept_in));
    return 0;
  }
  for (const auto& [status, path] : json ? decltype(undone.paths)() : undone.paths)
    print(fmt::format("{}\t{}\n", status, workspace::quote_path(path)));
  for (const workspace::RefChange& ref : undone.refs)
    print_notice("would " + describe_undone_ref(ref));
  print_notice(
      fmt::format("would take back {} from {}", result.apply->summary, result.apply->sandbox));
  return 0;
}

}  // namespace cordon::cli
