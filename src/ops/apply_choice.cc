#include "ops/apply_choice.h"

#include <algorithm>

#include "masking/masking.h"
#include "ops/review.h"
#include "state/git_format.h"
#include "workspace/databases.h"
#include "workspace/git/forced_refs.h"
#include "workspace/git/index_merge.h"
#include "workspace/git/unshown.h"
#include "workspace/selection.h"

namespace cordon::ops {
namespace {

using workspace::Change;
using workspace::Choice;
using workspace::Conflict;
using workspace::OnConflict;
using workspace::RefChange;

bool is_git_state(const Change& change) {
  return workspace::is_merged(change) && change.risk.empty();
}

bool is_index(const Change& change) {
  return workspace::is_merged(change) && base_name(change.path) == "index";
}

// Matches git's index, and the state files of a rebase or cherry-pick that has stopped halfway.
bool is_work_in_progress(const Change& change) {
  const std::string_view directory = base_name(parent_of(change.path));
  return is_index(change) || (workspace::is_merged(change) &&
                              (directory.starts_with("rebase-") || directory == "sequencer"));
}

class ApplyChooser {
 public:
  ApplyChooser(std::span<const workspace::StagedTree> trees, workspace::ChangeSet all,
               const PathFilter& filter, const ApplyRequest& request)
      : trees_(trees), all_(std::move(all)), filter_(filter), request_(request) {}

  ApplyResult choose() {
    result_.unknown_git_format = state::find_unknown_git_format(trees_, all_);
    result_.conflicts.git_failure = all_.git_failure;
    with_git_ = result_.unknown_git_format.empty() && request_.accepts_git && is_git_wanted();
    find_left_out();
    std::vector<Choice> choices = select();
    if (with_git_ &&
        (holds_risky_refs() || leaves_out_what_git_has(choices) || holds_unshown_files())) {
      with_git_ = false;
      choices = select();
    }
    result_.git_waits = !with_git_ && !all_.refs.empty() && result_.unknown_git_format.empty();
    if (with_git_) sort_refs();
    result_.takes_git =
        with_git_ && result_.held_refs.empty() && all_.apart.empty() && !keeps_checkout_;
    size_t kept = 0;
    for (size_t index = 0; index < choices.size(); ++index) {
      if (!take(all_.changes[index], choices[index])) continue;
      if (kept != index) all_.changes[kept] = std::move(all_.changes[index]);
      ++kept;
    }
    all_.changes.resize(kept);
    result_.applied.changes = std::move(all_.changes);
    return std::move(result_);
  }

 private:
  // The two halves of a rename that was merged go together.
  [[nodiscard]] bool is_wanted(const Change& change) const {
    return filter_.takes_with_its_database(change) ||
           (change.merge && !change.merge->partner.empty() && filter_.takes(change.merge->partner));
  }

  [[nodiscard]] bool is_git_wanted() const {
    const auto is_same = [](const RefChange& one, const RefChange& other) {
      return one.name == other.name && one.own == other.own;
    };
    if (request_.shown_refs && (!std::ranges::equal(*request_.shown_refs, all_.refs, is_same) ||
                                request_.shown_indexes != version_of_indexes(all_)))
      return false;
    return std::ranges::all_of(
               all_.refs,
               [&](const RefChange& ref) { return filter_.takes(workspace::shown_path(ref)); }) &&
           std::ranges::all_of(all_.changes, [&](const Change& change) {
             return !is_git_state(change) || is_wanted(change);
           });
  }

  [[nodiscard]] OnConflict resolution_of(const Change& change) const {
    const auto chosen = request_.resolutions.find(workspace::shown_path(change));
    const bool is_chosen = chosen != request_.resolutions.end();
    if ((is_chosen ? chosen->second == OnConflict::mark : request_.markers) &&
        can_be_marked(change))
      return OnConflict::mark;
    const bool overwrites = is_chosen ? chosen->second == OnConflict::overwrite : request_.force;
    return overwrites && workspace::can_be_forced(change.conflict) ? OnConflict::overwrite
                                                                   : OnConflict::refuse;
  }

  void find_left_out() {
    for (const Change& change : all_.changes) {
      const std::string top = change.path.substr(0, change.output_part);
      if (!top.empty() && resolution_of(change) == OnConflict::refuse && is_wanted(change) &&
          !filter_.reaches_into(top) && left_out_.insert(top).second)
        result_.outputs_left.push_back(top);
      if (change.tree != 0 || workspace::is_merged(change) || request_.accepts(change)) continue;
      if (change.is_database) refused_databases_.emplace(workspace::database_of(change.path));
      if (request_.is_automatic && change.conflict != Conflict::none) left_out_.insert(change.path);
    }
    if (!with_git_) return;
    result_.apart = all_.apart;
    for (const workspace::ApartCheckout& apart :
         request_.force ? std::span(all_.apart).first(0) : all_.apart)
      apart_.insert(apart.work_tree);
  }

  [[nodiscard]] bool is_left_out(const Change& change) const {
    if (change.tree != 0 || workspace::is_merged(change)) return false;
    return apart_.contains("") || is_within_any(change.path, apart_) ||
           is_within_any(change.path, left_out_) ||
           (change.is_database && refused_databases_.contains(workspace::database_of(change.path)));
  }

  // If the repository format is unknown, not even --risky applies git's files, because the config
  // may be what declares that format.
  std::vector<Choice> select() {
    std::vector<bool> waits(all_.changes.size());
    const auto wanted = [&](size_t index) {
      const Change& change = all_.changes[index];
      if (waits[index]) return false;
      if (workspace::is_merged(change) && !result_.unknown_git_format.empty()) return false;
      return is_git_state(change)
                 ? with_git_
                 : is_wanted(change) && request_.accepts(change) && !is_left_out(change);
    };
    for (;;) {
      std::vector<Choice> choices = workspace::select_changes(all_.changes, wanted, request_.risky);
      if (!find_incomplete(choices, waits)) return choices;
    }
  }

  // Marks the changes that are taken without one that they need, and returns whether any is new.
  bool find_incomplete(const std::vector<Choice>& choices, std::vector<bool>& waits) {
    bool has_found = false;
    for (const auto& [index, needs] : dependencies_) {
      if (waits[index] || choices[index] != Choice::taken ||
          (choices[needs] == Choice::taken && request_.accepts(all_.changes[needs])))
        continue;
      waits[index] = has_found = true;
      result_.waits_for.emplace(workspace::shown_path(all_.changes[index]),
                                workspace::shown_path(all_.changes[needs]));
    }
    return has_found;
  }

  bool holds_unshown_files() {
    if (request_.risky) return false;
    workspace::find_unshown_files(trees_, all_, workspace::OnSystemError::fail);
    std::ranges::copy_if(all_.unshown, std::back_inserter(result_.held.unshown),
                         [](const workspace::UnshownFile& file) { return !file.risk.empty(); });
    return !result_.held.unshown.empty();
  }

  bool holds_risky_refs() {
    if (request_.risky) return false;
    std::ranges::copy_if(all_.refs, std::back_inserter(result_.held.refs),
                         [](const RefChange& ref) { return !ref.risk.empty(); });
    return !result_.held.refs.empty();
  }

  // Git's state is applied only with the files that the sandbox has staged or committed.
  [[nodiscard]] bool leaves_out_what_git_has(const std::vector<Choice>& choices) const {
    std::vector<const Change*> left;
    for (size_t index = 0; index < choices.size(); ++index) {
      const Change& change = all_.changes[index];
      if (is_in_apart_checkout(change) ||
          (choices[index] == Choice::taken && !(change.merge && change.merge->partial)))
        continue;
      if (is_work_in_progress(change) ||
          (workspace::is_merged(change) && base_name(change.path) == "shallow"))
        return true;
      if (change.git == workspace::GitRole::none) left.push_back(&change);
    }
    return !left.empty() && std::ranges::any_of(all_.changes, [&](const Change& index) {
      if (!is_index(index) || is_in_apart_checkout(index)) return false;
      const std::optional<workspace::PathSet> staged =
          workspace::paths_staged_in(index, trees_[index.tree], trees_.front());
      return !staged || std::ranges::any_of(
                            left, [&](const Change* each) { return staged->contains(each->path); });
    });
  }

  // The index and the other files that describe that one work tree.
  [[nodiscard]] bool is_in_apart_checkout(const Change& change) const {
    return !change.is_harmless && change.git != workspace::GitRole::object &&
           workspace::is_merged(change) &&
           std::ranges::any_of(all_.apart, [&](const workspace::ApartCheckout& apart) {
             return apart.tree == change.tree && is_within(change.path, apart.directory) &&
                    (parent_of(change.path) == apart.directory
                         ? !change.after.is_directory() || !change.risk.empty()
                         : is_work_in_progress(change) ||
                               change.path == join(apart.directory, "logs/HEAD"));
           });
  }

  // HEAD, its branch and the index must agree, so holding back one of them holds back all of git's
  // state.
  void sort_refs() {
    const auto must_stay = [&](const RefChange& ref) {
      return workspace::only_waits(ref.conflict) ||
             (workspace::would_drop_host_value(ref) &&
              (request_.force || (request_.markers && !ref.conflicting_paths.empty())));
    };
    keeps_checkout_ = std::ranges::any_of(all_.refs,
                                          [&](const RefChange& ref) {
                                            return must_stay(ref) &&
                                                   !workspace::only_waits(ref.conflict) &&
                                                   ref.checked_out_in && !ref.after.empty();
                                          }) ||
                      ((request_.force || request_.markers) &&
                       std::ranges::any_of(all_.changes, [&](const Change& change) {
                         return is_index(change) && change.conflict != Conflict::none &&
                                !is_in_apart_checkout(change);
                       }));
    for (const RefChange& ref : all_.refs) {
      if (!request_.accepts_ref(ref)) {
        result_.held_refs.push_back({ref});
        continue;
      }
      if (!keeps_checkout_ && !must_stay(ref)) {
        (ref.conflict != Conflict::none && !request_.force ? result_.conflicts : result_.applied)
            .refs.push_back(ref);
        continue;
      }
      const std::optional<RefChange> side =
          workspace::side_branch_for(ref, trees_[ref.tree], trees_.front().git_place());
      result_.held_refs.push_back({ref, must_stay(ref), side ? side->name : ""});
      if (side) result_.applied.refs.push_back(*side);
    }
  }

  // Git objects are never held back: they are only ever added, and the side branches need them.
  [[nodiscard]] bool goes_with_held_refs(const Change& change) const {
    if (!workspace::is_merged(change) || change.git == workspace::GitRole::object ||
        change.is_harmless)
      return false;
    if (is_in_apart_checkout(change) && base_name(change.path) != "config") return true;
    if (keeps_checkout_) return is_git_state(change) || is_work_in_progress(change);
    return std::ranges::any_of(result_.held_refs, [&](const HeldRef& held) {
      return workspace::is_log_of(change, held.ref);
    });
  }

  // Returns whether the change is applied, and then gives it the content that is to be written.
  bool take(Change& change, Choice choice) {
    if (choice == Choice::held) result_.held.changes.push_back(change);
    if (choice != Choice::taken || goes_with_held_refs(change)) {
      if (change.git != workspace::GitRole::none) result_.git_left.push_back(change);
      return choice == Choice::held && with_git_ && take_harmless_part(change);
    }
    if (change.keeps_directory) {
      result_.kept_directories.push_back(change.path);
      return false;
    }
    const OnConflict resolution = resolution_of(change);
    if (change.conflict != Conflict::none && resolution == OnConflict::refuse) {
      result_.conflicts.changes.push_back(change);
      return false;
    }
    if (change.conflict != Conflict::none && resolution == OnConflict::overwrite) {
      if (change.merge && change.merge->partial &&
          !masking::has_placeholder(*change.merge->partial)) {
        change.content = change.merge->partial;
        change.merge = std::make_shared<const workspace::Merge>(
            workspace::Merge{.base = change.merge->base,
                             .base_mode = change.merge->base_mode,
                             .partial = change.merge->partial});
        if (change.before.is_file()) change.after.mode = change.before.mode;
      } else {
        change.merge.reset();
      }
    } else if (change.merge && change.merge->text) {
      if (change.conflict != Conflict::none) {
        result_.marked.push_back(change.merge->moved_to.empty() ? change.path
                                                                : change.merge->moved_to);
        change.content.reset();
      }
      if (!change.content) change.content = change.merge->text;
      change.after.mode = change.merge->mode;
    }
    return true;
  }

  static bool take_harmless_part(Change& change) {
    if (!change.merge || !change.merge->harmless) return false;
    change.content = change.merge->harmless;
    change.after.mode = change.before.mode;
    change.risk = {};
    change.conflict = Conflict::none;
    return change.is_harmless = change.is_in_part = true;
  }

  std::span<const workspace::StagedTree> trees_;
  workspace::ChangeSet all_;
  const PathFilter& filter_;
  const ApplyRequest& request_;
  const std::vector<workspace::Dependency> dependencies_ =
      workspace::find_dependencies(all_.changes, workspace::Action::apply);
  ApplyResult result_;
  workspace::PathSet left_out_;  // each with all that is beneath it
  workspace::PathSet apart_;
  workspace::PathSet refused_databases_;
  bool with_git_ = false;
  bool keeps_checkout_ = false;
};

}  // namespace

ApplyResult choose_for_apply(std::span<const workspace::StagedTree> trees, workspace::ChangeSet all,
                             const PathFilter& filter, const ApplyRequest& request) {
  return ApplyChooser(trees, std::move(all), filter, request).choose();
}

// Markers would break the syntax by which the real values are put back.
bool can_be_marked(const Change& change) {
  return workspace::can_be_forced(change.conflict) && change.merge && change.merge->text &&
         !change.merge->lines.empty() && !masking::has_placeholder(*change.merge->text);
}

}  // namespace cordon::ops
