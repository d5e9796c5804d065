#include "ops/apply_choice.h"

#include <algorithm>

#include "state/git_format.h"
#include "workspace/git/forced_refs.h"
#include "workspace/selection.h"

namespace cordon::ops {
namespace {

bool blocks_apply(workspace::Conflict conflict, bool force) {
  return conflict != workspace::Conflict::none && (!force || !workspace::can_be_forced(conflict));
}

bool is_git_state(const workspace::Change& change) {
  return workspace::is_merged(change) && change.risk.empty();
}

// Matches git's index, and the state files of a rebase or cherry-pick that has stopped halfway.
bool is_work_in_progress(const std::string& path) {
  const std::string_view directory = base_name(parent_of(path));
  return base_name(path) == "index" || directory.starts_with("rebase-") || directory == "sequencer";
}

class ApplyChooser {
 public:
  ApplyChooser(std::span<const workspace::StagedTree> trees, const workspace::ChangeSet& all,
               const PathFilter& filter, const ApplyRequest& request)
      : trees_(trees), all_(all), filter_(filter), request_(request) {}

  ApplyResult choose() {
    result_.unknown_git_format = state::find_unknown_git_format(trees_, all_);
    with_git_ = result_.unknown_git_format.empty() && request_.accepts_git && is_git_wanted();
    std::vector<workspace::Choice> choices = select();
    if (with_git_ && leaves_part_of_work_tree(choices)) {
      with_git_ = false;
      choices = select();
    }
    result_.git_waits = !with_git_ && !all_.refs.empty() && result_.unknown_git_format.empty();
    if (with_git_) sort_refs();
    if (with_git_ && request_.force) hold_stashes();
    for (size_t index = 0; index < choices.size(); ++index) {
      const workspace::Change& change = all_.changes[index];
      if (choices[index] == workspace::Choice::held) result_.held.changes.push_back(change);
      if (choices[index] != workspace::Choice::taken || goes_with_held_refs(change)) continue;
      (blocks_apply(change.conflict, request_.force) ? result_.conflicts : result_.applied)
          .changes.push_back(change);
    }
    return std::move(result_);
  }

 private:
  [[nodiscard]] bool is_wanted(const auto& change) const {
    return filter_.takes(workspace::shown_path(change));
  }

  [[nodiscard]] bool is_git_wanted() const {
    return std::ranges::all_of(all_.refs,
                               [&](const workspace::RefChange& ref) { return is_wanted(ref); }) &&
           std::ranges::all_of(all_.changes, [&](const workspace::Change& change) {
             return !is_git_state(change) || is_wanted(change);
           });
  }

  // If the repository format is unknown, not even --risky applies git's files, because the config
  // may be what declares that format.
  [[nodiscard]] std::vector<workspace::Choice> select() const {
    const auto wanted = [&](size_t index) {
      const workspace::Change& change = all_.changes[index];
      if (workspace::is_merged(change) && !result_.unknown_git_format.empty()) return false;
      return is_git_state(change) ? with_git_ : is_wanted(change) && request_.accepts(change);
    };
    return workspace::select_changes(all_.changes, wanted, request_.risky);
  }

  // Git's state describes the whole work tree, so it is applied only if every change to the work
  // tree is applied too.
  [[nodiscard]] bool leaves_part_of_work_tree(const std::vector<workspace::Choice>& choices) const {
    for (size_t index = 0; index < choices.size(); ++index) {
      const workspace::Change& change = all_.changes[index];
      const bool describes_work_tree =
          change.git == workspace::GitRole::none ||
          (workspace::is_merged(change) && is_work_in_progress(change.path));
      if (choices[index] != workspace::Choice::taken && describes_work_tree) return true;
    }
    return false;
  }

  // HEAD, its branch and the index must agree, so holding back one of them holds back all of git's
  // state.
  void sort_refs() {
    const auto must_stay = [&](const workspace::RefChange& ref) {
      return request_.force && workspace::would_drop_host_value(ref);
    };
    keeps_checkout_ = std::ranges::any_of(all_.refs, [&](const workspace::RefChange& ref) {
      return must_stay(ref) && ref.is_checked_out && !ref.after.empty();
    });
    for (const workspace::RefChange& ref : all_.refs) {
      if (!keeps_checkout_ && !must_stay(ref)) {
        (blocks_apply(ref.conflict, request_.force) ? result_.conflicts : result_.applied)
            .refs.push_back(ref);
        continue;
      }
      const std::optional<workspace::RefChange> side =
          workspace::side_branch_for(ref, trees_[ref.tree]);
      result_.held_refs.push_back({ref, must_stay(ref), side ? side->name : ""});
      if (side) result_.applied.refs.push_back(*side);
    }
  }

  // Git keeps the list of stashes only in the reflog of refs/stash, which the sandbox can change
  // without moving that ref.
  void hold_stashes() {
    constexpr std::string_view kLog = "logs/refs/stash";
    for (const workspace::Change& change : all_.changes) {
      if (!workspace::is_merged(change) || change.conflict == workspace::Conflict::none ||
          !change.path.ends_with(kLog) || !change.before.exists() || goes_with_held_refs(change))
        continue;
      const std::string directory(parent_of(parent_of(parent_of(change.path))));
      std::erase_if(result_.applied.refs, [&](const workspace::RefChange& ref) {
        return workspace::is_log_of(change, ref);
      });
      result_.held_refs.push_back({{.tree = change.tree,
                                    .directory = directory,
                                    .name = "refs/stash",
                                    .conflict = change.conflict},
                                   true,
                                   ""});
    }
  }

  // Git objects are never held back: they are only ever added, and the side branches need them.
  [[nodiscard]] bool goes_with_held_refs(const workspace::Change& change) const {
    if (!workspace::is_merged(change) || change.git == workspace::GitRole::object) return false;
    if (keeps_checkout_) return is_git_state(change) || is_work_in_progress(change.path);
    return std::ranges::any_of(result_.held_refs, [&](const HeldRef& held) {
      return workspace::is_log_of(change, held.ref);
    });
  }

  std::span<const workspace::StagedTree> trees_;
  const workspace::ChangeSet& all_;
  const PathFilter& filter_;
  const ApplyRequest& request_;
  ApplyResult result_;
  bool with_git_ = false;
  bool keeps_checkout_ = false;
};

}  // namespace

ApplyResult choose_for_apply(std::span<const workspace::StagedTree> trees,
                             const workspace::ChangeSet& all, const PathFilter& filter,
                             const ApplyRequest& request) {
  return ApplyChooser(trees, all, filter, request).choose();
}

}  // namespace cordon::ops
