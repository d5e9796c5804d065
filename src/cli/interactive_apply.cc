#include "cli/interactive_apply.h"

#include <algorithm>

#include "base/text.h"
#include "cli/interactive.h"
#include "cli/output.h"
#include "cli/review.h"
#include "cli/summary.h"
#include "ops/apply_choice.h"
#include "workspace/git/unshown.h"

namespace cordon::cli {
namespace {

using workspace::Change;
using workspace::Conflict;

class Interview {
 public:
  Interview(ops::Sandbox& sandbox, ops::ApplyRequest& request)
      : sandbox_(sandbox), request_(request) {
    workspace::find_unshown_files(sandbox.trees(), set_);
  }

  void hold() {
    const ops::PathFilter filter(request_.paths, sandbox_.workspace());
    std::vector<bool> accepted(set_.changes.size(), true);
    for (const Item& item : list_items(set_, [](std::string_view) { return false; })) {
      const Change& change = *item.change;
      if (!filter.takes(workspace::shown_path(change)) ||
          (!change.risk.empty() && !request_.risky) || accepts(item))
        continue;
      for (const size_t index : item.members(set_)) accepted[index] = false;
    }
    request_.accepts_git = accepts_git();
    ops::accept_only(request_, set_, accepted);
  }

 private:
  bool agrees(const std::string& question) {
    const char answer = answer_for_rest_ != 0
                            ? answer_for_rest_
                            : ask(question + " [y]es, [n]o, [a]ll the rest, [q]uit:", "ynaq");
    if (answer == 'a' || answer == 'q') answer_for_rest_ = answer;
    return answer == 'y' || answer == 'a';
  }

  bool accepts(const Item& item) {
    const Change& change = *item.change;
    if (!item.folded.empty())
      return agrees(fmt::format("apply {} {}?", item.status(), item.folded_line()));
    const std::vector<workspace::Hunk> hunks = answer_for_rest_ == 0
                                                   ? ops::separable_hunks(differ_, change)
                                                   : std::vector<workspace::Hunk>();
    if (hunks.size() > 1) return accepts_hunks(item, hunks);
    if (answer_for_rest_ == 0) print_patch(differ_, change);
    if (change.conflict != Conflict::none) return resolves(change);
    return agrees(fmt::format("apply {} {}{}?", item.status(), item.label(), remarks(change)));
  }

  bool accepts_hunks(const Item& item, const std::vector<workspace::Hunk>& hunks) {
    const Change& change = *item.change;
    std::vector<bool> chosen;
    for (const workspace::Hunk& hunk : hunks) {
      if (answer_for_rest_ == 0) print_hunk(hunk);
      chosen.push_back(
          agrees(fmt::format("apply hunk {} of {} to {}{}?", chosen.size() + 1, hunks.size(),
                             item.label(), change.risk.empty() ? "" : remarks(change))));
    }
    const auto count = static_cast<size_t>(std::ranges::count(chosen, true));
    if (count == 0) return false;
    if (count < hunks.size())
      request_.partial[workspace::shown_path(change)] = {change.after,
                                                         differ_.with_hunks(change, chosen)};
    if (change.conflict == Conflict::none) return true;
    // The hunks that conflict may have been left out.
    const workspace::ChangeSet now = ops::Sandbox::open(sandbox_.address(), print_notice)
                                         ->changes({.partial = request_.partial});
    const auto same = std::ranges::find(now.changes, change.path, &Change::path);
    return same != now.changes.end() && (same->conflict == Conflict::none || resolves(*same));
  }

  // "All the rest" never overwrites the user's edits.
  bool resolves(const Change& change) {
    if (answer_for_rest_ == 'q') return false;
    const bool is_markable = ops::can_be_marked(change);
    if (is_markable) print_conflicts(change.merge->text.value_or(""));
    const std::string subject =
        fmt::format("conflict: {}: {}.", listed_path(change), workspace::describe_conflict(change));
    if (!workspace::can_be_forced(change.conflict)) {
      print_error(subject + " It stays staged");
      return false;
    }
    const char answer = ask(fmt::format("{} [t]ake the sandbox's file,{} [k]eep yours:", subject,
                                        is_markable ? " write [m]arkers," : ""),
                            is_markable ? "tmk" : "tk");
    request_.resolutions[workspace::shown_path(change)] =
        answer == 'm' ? workspace::OnConflict::mark : workspace::OnConflict::overwrite;
    return answer != 'k';
  }

  bool accepts_git() {
    const std::vector<std::string> lines = git_summary(set_);
    const auto conflicts = [](const auto& each) {
      return each.conflict != Conflict::none && !workspace::only_waits(each.conflict);
    };
    const bool has_conflict =
        std::ranges::any_of(set_.refs, conflicts) ||
        (set_.apart.empty() && std::ranges::any_of(set_.changes, [&](const Change& each) {
           return workspace::is_git_internal(each) && workspace::is_merged(each) && conflicts(each);
         }));
    if (has_conflict && !request_.force) {
      print_error(
          "the commits and git's index conflict with yours, and stay staged; `cordon apply "
          "--branch NAME` takes them");
      return false;
    }
    return lines.empty() || agrees(fmt::format("apply {}?", join_strings(lines, "; ")));
  }

  ops::Sandbox& sandbox_;
  ops::ApplyRequest& request_;
  workspace::ChangeSet set_ = sandbox_.changes();
  workspace::Differ differ_ = sandbox_.differ();
  char answer_for_rest_ = 0;
};

}  // namespace

void choose_interactively(ops::Sandbox& sandbox, ops::ApplyRequest& request) {
  Interview(sandbox, request).hold();
}

}  // namespace cordon::cli
