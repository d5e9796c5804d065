#include "ops/apply_choice.h"

#include <algorithm>

#include "state/git_format.h"
#include "workspace/git/forced_refs.h"
#include "workspace/selection.h"

namespace cordon {
namespace {

bool blocks_apply(Conflict conflict, bool force) {
  return conflict != Conflict::none && (!force || !can_be_forced(conflict));
}

bool is_git_state(const Change& change) { return is_merged(change) && change.risk.empty(); }

// Matches git's index, and the state files of a rebase or cherry-pick that has stopped halfway.
bool is_work_in_progress(const std::string& path) {
  const std::string_view directory = name_of(parent_of(path));
  return name_of(path) == "index" || directory.starts_with("rebase-") || directory == "sequencer";
}

class ApplyChooser {
 public:
  ApplyChooser(std::span<const StagedTree> trees, const ChangeSet& all, const PathFilter& filter,
               const ApplyRequest& request)
      : trees_(trees), all_(all), filter_(filter), request_(request) {}

  ApplyResult choose() {
    result_.unknown_git_format = find_unknown_git_format(trees_, all_);
    with_git_ = result_.unknown_git_format.empty() && request_.accepts_git && is_git_wanted();
    std::vector<Choice> choices = select();
    if (with_git_ && leaves_part_of_work_tree(choices)) {
      with_git_ = false;
      choices = select();
    }
    result_.git_waits = !with_git_ && !all_.refs.empty() && result_.unknown_git_format.empty();
    if (with_git_) sort_refs();
    if (with_git_ && request_.force) hold_stashes();
    for (size_t index = 0; index < choices.size(); ++index) {
      const Change& change = all_.changes[index];
      if (choices[index] == Choice::held) result_.held.changes.push_back(change);
      if (choices[index] != Choice::taken || goes_with_held_refs(change)) continue;
      (blocks_apply(change.conflict, request_.force) ? result_.conflicts : result_.applied)
          .changes.push_back(change);
    }
    return std::move(result_);
  }

 private:
  [[nodiscard]] bool is_wanted(const auto& change) const {
    return filter_.takes(shown_path(change));
  }

  [[nodiscard]] bool is_git_wanted() const {
    return std::ranges::all_of(all_.refs, [&](const RefChange& ref) { return is_wanted(ref); }) &&
           std::ranges::all_of(all_.changes, [&](const Change& change) {
             return !is_git_state(change) || is_wanted(change);
           });
  }

  // If the repository format is unknown, not even --risky applies git's files, because the config
  // may be what declares that format.
  [[nodiscard]] std::vector<Choice> select() const {
    const auto wanted = [&](size_t index) {
      const Change& change = all_.changes[index];
      if (is_merged(change) && !result_.unknown_git_format.empty()) return false;
      return is_git_state(change) ? with_git_ : is_wanted(change) && request_.accepts(change);
    };
    return select_changes(all_.changes, wanted, request_.risky);
  }

  // Git's state describes the whole work tree, so it is applied only if every change to the work
  // tree is applied too.
  [[nodiscard]] bool leaves_part_of_work_tree(const std::vector<Choice>& choices) const {
    for (size_t index = 0; index < choices.size(); ++index) {
      const Change& change = all_.changes[index];
      const bool describes_work_tree =
          change.git == GitRole::none || (is_merged(change) && is_work_in_progress(change.path));
      if (choices[index] != Choice::taken && describes_work_tree) return true;
    }
    return false;
  }

  // HEAD, its branch and the index must agree, so holding back one of them holds back all of git's
  // state.
  void sort_refs() {
    const auto must_stay = [&](const RefChange& ref) {
      return request_.force && would_drop_host_value(ref);
    };
    keeps_checkout_ = std::ranges::any_of(all_.refs, [&](const RefChange& ref) {
      return must_stay(ref) && ref.is_checked_out && !ref.after.empty();
    });
    for (const RefChange& ref : all_.refs) {
      if (!keeps_checkout_ && !must_stay(ref)) {
        (blocks_apply(ref.conflict, request_.force) ? result_.conflicts : result_.applied)
            .refs.push_back(ref);
        continue;
      }
      const std::optional<RefChange> side = side_branch_for(ref, trees_[ref.tree]);
      result_.held_refs.push_back({ref, must_stay(ref), side ? side->name : ""});
      if (side) result_.applied.refs.push_back(*side);
    }
  }

  // Git keeps the list of stashes only in the reflog of refs/stash, which the sandbox can change
  // without moving that ref.
  void hold_stashes() {
    constexpr std::string_view kLog = "logs/refs/stash";
    for (const Change& change : all_.changes) {
      if (!is_merged(change) || change.conflict == Conflict::none || !change.path.ends_with(kLog) ||
          !change.before.exists() || goes_with_held_refs(change))
        continue;
      const std::string directory(parent_of(parent_of(parent_of(change.path))));
      std::erase_if(result_.applied.refs,
                    [&](const RefChange& ref) { return is_log_of(change, ref); });
      result_.held_refs.push_back({{.tree = change.tree,
                                    .directory = directory,
                                    .name = "refs/stash",
                                    .conflict = change.conflict},
                                   true,
                                   ""});
    }
  }

  // Git objects are never held back: they are only ever added, and the side branches need them.
  [[nodiscard]] bool goes_with_held_refs(const Change& change) const {
    if (!is_merged(change) || change.git == GitRole::object) return false;
    if (keeps_checkout_) return is_git_state(change) || is_work_in_progress(change.path);
    return std::ranges::any_of(result_.held_refs,
                               [&](const HeldRef& held) { return is_log_of(change, held.ref); });
  }

  std::span<const StagedTree> trees_;
  const ChangeSet& all_;
  const PathFilter& filter_;
  const ApplyRequest& request_;
  ApplyResult result_;
  bool with_git_ = false;
  bool keeps_checkout_ = false;
};

}  // namespace

ApplyResult choose_for_apply(std::span<const StagedTree> trees, const ChangeSet& all,
                             const PathFilter& filter, const ApplyRequest& request) {
  return ApplyChooser(trees, all, filter, request).choose();
}

}  // namespace cordon
