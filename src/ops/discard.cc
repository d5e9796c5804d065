// Sandbox::discard: drops staged changes.
#include "workspace/discard.h"

#include <algorithm>

#include "ops/path_filter.h"
#include "ops/sandbox.h"
#include "state/checkpoints.h"
#include "state/git_marks.h"
#include "state/logs.h"
#include "state/reserve.h"
#include "state/subordinate_ownership.h"
#include "workspace/databases.h"
#include "workspace/git/index_merge.h"
#include "workspace/patch.h"

namespace cordon::ops {
namespace {

audit::LogEntry discard_entry(std::vector<std::string> paths) {
  constexpr size_t kMaxListed = 200;
  paths.resize(std::min(paths.size(), kMaxListed));
  return audit::LogEntry("discard").add_if_set("paths", paths);
}

// A discard of some paths leaves git's state alone, so an apply of that still brings these.
std::vector<std::string> still_in_git(std::span<const workspace::StagedTree> trees,
                                      const workspace::ChangeSet& set,
                                      const DiscardChoice& choice) {
  if (choice.is_everything) return {};
  workspace::PathSet staged;
  for (const workspace::Change& change : set.changes) {
    if (workspace::is_merged(change) && base_name(change.path) == "index" && !choice.takes(change))
      staged.merge(workspace::paths_staged_in(change, trees[change.tree], trees.front())
                       .value_or(workspace::PathSet()));
  }
  std::vector<std::string> paths;
  for (const workspace::Change& change : set.changes) {
    if (change.tree == 0 && staged.contains(change.path) &&
        (choice.takes(change) || choice.rewrites.contains(&change)))
      paths.push_back(change.path);
  }
  return paths;
}

// The writer would go on in the old file, and all that it wrote there would be lost.
void check_has_no_writer(const workspace::StagedTree& tree, const workspace::Change& change) {
  workspace::TreeReader own(tree.files());
  if (tree.live()->shows_open_files && workspace::is_open_for_writing(own, change.path))
    throw Error(fmt::format("a program in the sandbox has {} open for writing, so nothing was "
                            "discarded; try again when it has closed the file",
                            workspace::quote_path(workspace::shown_path(change))),
                EBUSY);
}

}  // namespace

Discarded Sandbox::discard(const std::vector<std::string>& paths) {
  const auto choose = [&](const workspace::ChangeSet& set) {
    const PathFilter filter(paths, workspace());
    filter.check_all_match(set);
    return DiscardChoice{.is_everything = paths.empty(),
                         .takes = std::bind_front(&PathFilter::takes_with_its_database, filter),
                         .paths = paths};
  };
  const Release release(*this);
  claim_or_hold();
  if (hold_) return discard_running(choose);
  return paths.empty() ? clear_stopped() : discard_stopped(choose);
}

Discarded Sandbox::discard_chosen(const ChooseDiscard& choose) {
  const Release release(*this);
  claim_or_hold();
  return hold_ ? discard_running(choose) : discard_stopped(choose);
}

// The refresh replaces what is dropped.
Discarded Sandbox::discard_running(const ChooseDiscard& choose) {
  state::Staging& staging = open_staging();
  hold_->pause();
  const workspace::ChangeSet set = staging.changes();
  const DiscardChoice choice = choose(set);
  for (const auto& [change, text] : choice.rewrites) check_has_no_writer(tree_of(*change), *change);
  hold_->note_turn();
  Discarded result{.had_changes = !set.empty(),
                   .still_in_git = still_in_git(staging.trees(), set, choice)};
  const auto is_in_use = [&](const workspace::StagedTree& tree, const std::string& path) {
    workspace::TreeReader own(tree.files());
    if (!tree.live()->shows_open_files || !workspace::is_in_use(own, path)) return false;
    if (!workspace::is_journal(own, path)) result.in_use.push_back(path);
    return true;
  };
  for (const auto& [change, text] : choice.rewrites) {
    workspace::rewrite_own_version(staging.trees(), *change, text);
    hold_->note_written({join(tree_of(*change).host_path(), change->path)});
  }
  if (!choice.is_everything) {
    staging.revert(set, [&](const workspace::Change& change) {
      return choice.takes(change) && !is_in_use(tree_of(change), change.path);
    });
  }
  for (const workspace::StagedTree& tree :
       choice.is_everything ? staging.trees() : staging.trees().first(0)) {
    std::vector<std::string> all;
    tree.manifest().for_each_with(workspace::ManifestEntry::changed,
                                  [&](const std::string& path, const auto& entry) {
                                    if (!entry.staged.is_special() && !is_in_use(tree, path))
                                      all.push_back(path);
                                  });
    workspace::discard_paths(tree, all);
  }
  for (const workspace::StagedTree& tree : staging.trees())
    tree.manifest().header.is_surveyed = false;
  hold_->refresh(hold_->follows() || choice.is_everything);
  for (const workspace::StagedTree& tree : staging.trees())
    tree.manifest().header.is_snapshot = !hold_->follows();
  std::ranges::for_each(staging.trees(), &workspace::StagedTree::save);
  state::renew_git_marks(directory_, staging.trees());
  hold_->finish();
  if (result.had_changes) note(discard_entry(choice.paths));
  return result;
}

Discarded Sandbox::discard_stopped(const ChooseDiscard& choose) {
  state::Staging& staging = open_staging();
  const workspace::ChangeSet set = staging.changes();
  const DiscardChoice choice = choose(set);
  if (choice.is_everything) return clear_stopped();
  Discarded result{.had_changes = true, .still_in_git = still_in_git(staging.trees(), set, choice)};
  // If this process dies while it writes, the next command examines the trees again.
  if (!choice.rewrites.empty()) staging.begin_run(wall_clock_now());
  for (const auto& [change, text] : choice.rewrites)
    workspace::rewrite_own_version(staging.trees(), *change, text);
  staging.revert(set, choice.takes);
  note(discard_entry(choice.paths));
  state::fill_reserve(state_.path());
  remove_if_expired();
  return result;
}

// Does not list the changes, so it works even when listing would fail.
Discarded Sandbox::clear_stopped() {
  state::retry_with_reserve(state_.path(),
                            [this] { state::reclaim_subordinate_files(directory_.fd()); });
  state::finish_rollback(directory_);
  state::Staging& staging = staging_.emplace(directory_);
  const bool had_changes = staging.status().changes > 0 || staging.status().run_started != 0;
  state::note_lost_run(directory_, notify_);
  staging.clear();
  if (had_changes) note(discard_entry({}));
  remove_if_expired();
  return {had_changes};
}

}  // namespace cordon::ops
