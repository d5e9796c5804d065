#include "cli/merge_report.h"

#include <algorithm>

#include "base/text.h"
#include "cli/output.h"
#include "cli/summary.h"
#include "ops/apply_choice.h"
#include "state/checkpoints.h"
#include "workspace/git/refs.h"
#include "workspace/tally.h"

namespace cordon::cli {
namespace {

constexpr size_t kMaxNamedPaths = 5;

std::vector<std::string> files_in(const workspace::ChangeSet& set) {
  std::vector<std::string> paths;
  for (const workspace::Change& change : set.changes) {
    if (change.git == workspace::GitRole::none) paths.push_back(listed_path(change));
  }
  return paths;
}

// The index conflicts whenever the commits do, so it is named only if it is all that does.
void list_conflicts(const workspace::ChangeSet& conflicts) {
  for (const workspace::Change& change : conflicts.changes) {
    const bool is_index = workspace::is_merged(change) && base_name(change.path) == "index";
    if (is_index && !conflicts.refs.empty()) continue;
    print_error(fmt::format("conflict: {}: {}", listed_path(change),
                            is_index
                                ? "what you have staged does not merge with the sandbox's index"
                                : workspace::describe_conflict(change)));
  }
  for (const workspace::RefChange& ref : conflicts.refs)
    print_error(fmt::format("conflict: {}: {}", workspace::shown_path(ref),
                            workspace::describe_conflict(ref)));
  if (!conflicts.git_failure.empty())
    print_error("not everything could be merged: " + conflicts.git_failure);
}

void report_conflicts(const workspace::ChangeSet& conflicts, const std::string& name) {
  list_conflicts(conflicts);
  std::vector<std::string> ways;
  if (std::ranges::any_of(conflicts.changes, ops::can_be_marked)) {
    ways.emplace_back("resolve it in your files with --markers");
    ways.push_back(fmt::format("let the sandbox resolve it after `cordon sync{} --markers`", name));
  }
  if (!conflicts.refs.empty()) ways.emplace_back("take the work as a branch with --branch NAME");
  ways.emplace_back("apply other paths with `-- PATH`");
  const auto can_force = [](const workspace::Change& each) {
    return workspace::can_be_forced(each.conflict) && !workspace::is_git_internal(each);
  };
  if (conflicts.refs.empty() && std::ranges::all_of(conflicts.changes, can_force))
    ways.emplace_back("take the sandbox's versions with --force");
  if (ways.size() > 1) ways.back().insert(0, "or ");
  print_error("nothing was written. You can " + join_strings(ways, ", "));
}

std::string ways_to_sync(const workspace::ChangeSet& conflicts, const std::string& name) {
  if (!conflicts.apart.empty())
    return fmt::format(
        ", as the sandbox has commits on another branch than yours; `cordon apply{}` takes them",
        name);
  const auto cannot_be_marked = [](const workspace::RefChange& ref) {
    return ref.conflicting_paths.empty() || !ref.checked_out_in;
  };
  if (std::ranges::any_of(conflicts.refs, cannot_be_marked))
    return fmt::format(
        ". `cordon apply{0} --branch NAME` saves the sandbox's work, and `cordon "
        "discard{0}` then gives it yours",
        name);
  return ". --markers leaves the conflicts to the sandbox, and --force takes your versions";
}

std::string describe_head(const std::string& head) {
  return workspace::is_object_id(head) ? "a detached HEAD" : workspace::brief_ref(head);
}

void report_held_git(const ops::ApplyResult& result, const ops::ApplyRequest& request,
                     const std::string& name) {
  if (!result.unknown_git_format.empty()) {
    print_error(fmt::format(
        "commits and refs stay staged, as Cordon does not know the repository's format ({}). "
        "Commit "
        "the applied files yourself; `cordon discard{}` then drops the sandbox's commits",
        result.unknown_git_format, name));
  }
  bool is_forced = false;
  for (const ops::HeldRef& held : result.held_refs) {
    const bool has_moved_on = held.ref.conflict == workspace::Conflict::moved_on;
    is_forced |= !has_moved_on;
    if (has_moved_on && held.side_branch.empty() && held.ref.name == "HEAD" &&
        !result.apart.empty())
      continue;
    std::string line = fmt::format("held back: {}: {}", workspace::shown_path(held.ref),
                                   held.is_contested ? workspace::describe_conflict(held.ref)
                                                     : "it goes with the checked-out branch");
    if (!held.side_branch.empty())
      line += fmt::format("; the sandbox's commits are on the new branch {}",
                          workspace::brief_ref(held.side_branch));
    print_error(line);
  }
  if (is_forced) {
    print_error(
        fmt::format("an apply never drops your commits or refs. Take what you want with git; "
                    "`cordon discard{}` then drops what is still staged",
                    name));
  }
  for (const workspace::ApartCheckout& apart : result.apart) {
    print_error(fmt::format(
        "your checkout{} has moved on, so it stays on {}{}. The sandbox is on {}: merge that with "
        "git, and "
        "take anything uncommitted with `cordon apply{} --branch NAME`",
        apart.work_tree.empty() ? "" : " in " + apart.work_tree, describe_head(apart.host_head),
        request.force ? "" : " with its files as they are", describe_head(apart.own_head), name));
  }
}

}  // namespace

void report_apply(const ops::ApplyResult& result, const ops::ApplyRequest& request,
                  const std::string& name) {
  if (result.is_suspect)
    print_error(
        "nothing was written. Check the changes with `cordon diff`, and apply them with --force");
  if (!result.conflicts.empty()) report_conflicts(result.conflicts, name);
  if (!result.applied.empty()) {
    print_notice(fmt::format("applied{} {}; `cordon undo{}` takes it back",
                             result.applied.refs.empty() ? ":" : "",
                             workspace::tally_applied(result.applied), name));
  }
  if (!result.applied.empty() && !request.branch.empty())
    print_notice(fmt::format(
        "your checkout is as it was, and the sandbox keeps its changes until `cordon discard{}`",
        name));
  if (!result.not_on_branch.empty()) {
    print_error(fmt::format(
        "not on the branch, as it is in another repository or has masked secrets: {}; `cordon "
        "apply{} -- PATH` takes files",
        printable(
            first_few({result.not_on_branch.begin(), result.not_on_branch.end()}, kMaxNamedPaths)),
        name));
  }
  if (!result.marked.empty())
    print_error("resolve the conflict markers in " + first_few(result.marked, kMaxNamedPaths));
  for (const std::string& path : result.saved_meanwhile)
    print_error(
        fmt::format("{} stays as you have just saved it, and the sandbox's version stays staged",
                    workspace::quote_path(path)));
  for (const auto& [path, needed] : result.waits_for)
    print_error(fmt::format("{} stays staged, as it can only be applied together with {}",
                            workspace::quote_path(path), workspace::quote_path(needed)));
  if (!result.outputs_left.empty()) {
    print_error(fmt::format(
        "both sides changed the git-ignored {}, so yours stays; --force takes the sandbox's, and "
        "`cordon discard{} -- PATH` drops it",
        first_few(result.outputs_left, kMaxNamedPaths), name));
  }
  if (!result.held.empty()) {
    print_error(fmt::format("held back as risky; apply them with --risky, or drop them with {}:",
                            result.held.changes.empty() && !result.held.unshown.empty()
                                ? "git in the sandbox"
                                : "`cordon discard -- PATH`"));
    for (const std::string& line : summary_lines(result.held)) print_error("  " + line);
  }
  report_held_git(result, request, name);
  if (!result.held.unshown.empty()) {
    print_notice("the commits and git's index stay staged meanwhile");
  } else if (result.git_waits) {
    print_notice("the commits stay staged until all of their files are applied");
  }
}

void report_sync(const ops::SyncResult& result, const std::string& name) {
  const workspace::SyncPlan& plan = result.plan;
  if (!plan.conflicts.empty()) {
    list_conflicts(plan.conflicts);
    print_error("nothing was written" + ways_to_sync(plan.conflicts, name));
    return;
  }
  std::vector<std::string> parts;
  if (result.has_commits) parts.emplace_back("brought in your commits");
  for (const workspace::RefChange& ref : plan.merged.refs) {
    if (ref.commits == 0) continue;
    parts.push_back(fmt::format(
        "{} {} on {}", ref.arrival == workspace::RefChange::Arrival::merged ? "merged" : "replayed",
        count_of(ref.commits, "commit"),
        ref.name == "HEAD" ? ref.name : workspace::brief_ref(ref.name)));
  }
  if (result.files > 0) parts.push_back("updated " + count_of(result.files, "file"));
  if (const auto merged = files_in(plan.merged); !merged.empty())
    parts.push_back("merged " + first_few(merged, kMaxNamedPaths));
  if (const auto replaced = files_in(plan.replaced); !replaced.empty())
    parts.push_back("took your " + first_few(replaced, kMaxNamedPaths));
  if (!parts.empty()) print_notice("synced: " + join_strings(parts, ", "));
  if (parts.empty() && plan.marked.empty()) print_notice("the sandbox is up to date");
  if (const auto marked = files_in(plan.marked); !marked.empty())
    print_error("the sandbox has conflict markers in " + first_few(marked, kMaxNamedPaths));
  if (!plan.marked.refs.empty())
    print_error("git is in the middle of a merge there; `git commit -a` ends it");
  if (!result.waiting.empty())
    print_notice("the sandbox keeps its own " + first_few(result.waiting, kMaxNamedPaths));
  if (result.has_checkpoint)
    print_notice(fmt::format("`cordon rollback {} {}` takes the sync back",
                             name.empty() ? "." : name.substr(1), state::kBeforeSync));
}

void report_discard(const ops::Discarded& result) {
  if (!result.in_use.empty())
    print_error(fmt::format("{} stays, as a program in the sandbox has it open",
                            first_few(result.in_use, 5)));
  if (!result.still_in_git.empty())
    print_notice(fmt::format(
        "the sandbox's commits or index still have the changes to {}, and applying those brings "
        "them; remove them with git in the sandbox",
        printable(first_few(result.still_in_git, kMaxNamedPaths))));
}

}  // namespace cordon::cli
