#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/interactive.h"
#include "cli/json.h"
#include "cli/output.h"
#include "cli/review.h"
#include "cli/summary.h"
#include "cli/target.h"
#include "ops/path_filter.h"
#include "ops/undo.h"

namespace cordon::cli {
namespace {

// Prompts for each file. An answer applies only to the exact versions that were shown.
void choose_interactively(ops::Sandbox& sandbox, ops::ApplyRequest& request) {
  const workspace::ChangeSet set = sandbox.changes();
  const ops::PathFilter filter(request.paths, sandbox.workspace());
  workspace::Differ differ = sandbox.differ();
  std::vector<bool> accepted(set.changes.size(), true);
  char answer_for_rest = 0;
  const auto agrees = [&](const std::string& question) {
    const char answer = answer_for_rest != 0
                            ? answer_for_rest
                            : ask(question + " [y]es, [n]o, [a]ll the rest, [q]uit:", "ynaq");
    if (answer == 'a' || answer == 'q') answer_for_rest = answer;
    return answer == 'y' || answer == 'a';
  };
  bool took_all = true;
  for (const Item& item : list_items(set, [](std::string_view) { return false; })) {
    const workspace::Change& change = *item.change;
    if (!filter.takes(workspace::shown_path(change)) || (!change.risk.empty() && !request.risky))
      continue;
    if (answer_for_rest == 0 && item.folded.empty()) print_patch(differ, change);
    const std::string subject =
        item.folded.empty() ? item.label() + remarks(change) : item.folded_line();
    if (agrees(fmt::format("apply {} {}?", item.status(), subject))) continue;
    took_all = false;
    const std::string& refused = item.folded.empty() ? change.path : item.folded;
    for (size_t index = &change - set.changes.data();
         index < set.changes.size() && is_within(set.changes[index].path, refused); ++index) {
      if (&set.changes[index] == &change ||
          (!item.folded.empty() && set.changes[index].ignored_part != 0))
        accepted[index] = false;
    }
  }
  const std::vector<std::string> git = git_summary(set);
  request.accepts_git =
      took_all && (git.empty() || agrees(fmt::format("apply {}?", join_strings(git, "; "))));

  // There is no prompt for a new directory; it is created only if something inside it is accepted.
  std::map<std::string, workspace::Change> chosen;
  for (size_t index = 0; index < set.changes.size(); ++index) {
    const workspace::Change& change = set.changes[index];
    const bool follows = !workspace::is_worth_listing(set.changes, index) && change.after.exists();
    if (accepted[index] && !follows && (!workspace::is_git_internal(change) || request.accepts_git))
      chosen[workspace::shown_path(change)] = change;
  }
  request.accepts = [chosen = std::move(chosen)](const workspace::Change& change) {
    const auto found = chosen.find(workspace::shown_path(change));
    return found != chosen.end() && found->second.before == change.before &&
           found->second.after == change.after;
  };
}

void report_conflicts(const workspace::ChangeSet& conflicts) {
  for (const workspace::Change& change : conflicts.changes)
    print_error(
        fmt::format("conflict: {}: {}", listed_path(change), workspace::describe(change.conflict)));
  for (const workspace::RefChange& ref : conflicts.refs)
    print_error(fmt::format("conflict: {}: {}", workspace::shown_path(ref),
                            workspace::describe(ref.conflict)));
  const auto can_force = [](const auto& each) { return workspace::can_be_forced(each.conflict); };
  const bool force_helps = std::ranges::all_of(conflicts.changes, can_force) &&
                           std::ranges::all_of(conflicts.refs, can_force);
  print_error(fmt::format("nothing was written. Apply other paths with `-- PATH`{}",
                          force_helps ? ", or take the sandbox's versions with --force" : ""));
}

void report_held_git(const ops::ApplyResult& result, const std::string& name) {
  if (!result.unknown_git_format.empty()) {
    print_error(fmt::format(
        "commits and refs stay staged, as Cordon does not know the repository's format ({}). "
        "Commit "
        "the applied files yourself; `cordon discard{}` then drops the sandbox's commits",
        result.unknown_git_format, name));
  }
  for (const ops::HeldRef& held : result.held_refs) {
    std::string line = fmt::format("held back: {}: {}", workspace::shown_path(held.ref),
                                   held.is_contested ? workspace::describe(held.ref.conflict)
                                                     : "it goes with the checked-out branch");
    if (!held.side_branch.empty()) {
      line += fmt::format("; the sandbox's commits are on the new branch {}",
                          relative_to(held.side_branch, "refs/heads"));
    }
    print_error(line);
  }
  if (result.held_refs.empty()) return;
  print_error(
      fmt::format("--force never drops your commits or refs. Take what you want with git; "
                  "`cordon discard{}` then drops what is still staged",
                  name));
}

void report(const ops::ApplyResult& result, const Target& target) {
  const std::string name = target.address.name ? " " + target.address.name->text() : "";
  if (result.is_suspect)
    print_error(
        "nothing was written. Check the changes with `cordon diff`, and apply them with --force");
  if (!result.conflicts.empty()) report_conflicts(result.conflicts);
  if (!result.applied.empty()) {
    print_notice(
        fmt::format("applied: {}; `cordon undo{}` takes it back", tally(result.applied), name));
  }
  if (!result.held.empty()) {
    print_error(
        "held back as risky; apply them with --risky, or drop them with `cordon discard -- PATH`:");
    for (const std::string& line : summary_lines(result.held)) print_error("  " + line);
  }
  report_held_git(result, name);
  if (result.git_waits)
    print_notice("the commits stay staged until every other change is applied or discarded");
}

}  // namespace

int apply_command(const Arguments& arguments) {
  ops::ApplyRequest request;
  bool interactive = false;
  bool yes = false;
  bool json = false;
  Parser parser("apply [NAME] [OPTIONS] [-- PATH...]",
                "Brings a sandbox's staged changes into the real files, in one transaction.",
                "apply --interactive -- src");
  parser.flag("interactive", "show each file, and ask", interactive);
  parser.flag("yes", "answer every question with yes", yes);
  parser.flag("force", "overwrite files that have changed on the host, and take suspect changes",
              request.force);
  parser.flag("risky", "also apply what git, editors, shells and agents run by themselves",
              request.risky);
  parser.flag("json", "list what was applied, held back and in conflict as JSON", json);
  const Target target = Target::parse(parser, arguments);
  request.paths = target.paths;
  if (interactive && !yes && !can_ask())
    fail("--interactive needs a terminal; name the paths after -- instead");

  const std::unique_ptr<ops::Sandbox> sandbox = target.open();
  if (sandbox && interactive && !yes) choose_interactively(*sandbox, request);
  ProgressBar bar("applying");
  request.progress = [&](size_t done, size_t total) { bar.update(done, total); };
  const ops::ApplyResult result = sandbox ? sandbox->apply(request) : ops::ApplyResult();
  bar.clear();
  if (json) print(apply_json(result));
  report(result, target);
  if (!result.applied.empty()) return 0;
  if (result.is_suspect || !result.conflicts.empty() || !result.held.empty() ||
      result.holds_git_back())
    return protocol::kExitNegative;
  interactive || result.git_waits ? print_notice("nothing was applied")
                                  : target.report_nothing_staged();
  return 0;
}

int discard_command(const Arguments& arguments) {
  Parser parser("discard [NAME] [-- PATH...]",
                "Drops a sandbox's staged changes. Its private home and checkpoints stay.",
                "discard -- package-lock.json");
  const Target target = Target::parse(parser, arguments);
  const std::unique_ptr<ops::Sandbox> sandbox = target.open();
  const bool had_changes = sandbox && sandbox->discard(target.paths);
  had_changes ? print_notice(target.paths.empty() ? "discarded the staged changes"
                                                  : "discarded the changes to those paths")
              : target.report_nothing_staged();
  return 0;
}

int undo_command(const Arguments& arguments) {
  bool force = false;
  bool json = false;
  Parser parser(
      "undo [NAME] [OPTIONS]",
      "Takes back the last apply into this workspace, or the last one of the sandbox NAME.",
      "undo");
  parser.flag("force", "also overwrite what was edited since", force);
  parser.flag("json", "print the result as JSON", json);
  const Target target = Target::parse(parser, arguments);
  ProgressBar bar("undoing");
  const ops::UndoResult result = ops::undo_last_apply(
      target.address, force, [&](size_t done, size_t total) { bar.update(done, total); },
      print_notice);
  bar.clear();
  if (json) print(undo_json(result));
  if (!result.found) print_error("there is no apply to undo");
  for (const std::string& path : result.edited)
    print_error(fmt::format("conflict: {}: edited since the apply", workspace::quote_path(path)));
  if (!result.edited.empty()) print_error("nothing was written. --force overwrites those edits");
  if (!result.found || !result.edited.empty()) return protocol::kExitNegative;
  print_notice(fmt::format(
      "took back the last apply of {}; it is not staged again, and its files are kept in {}",
      result.sandbox, result.kept_in));
  return 0;
}

}  // namespace cordon::cli
