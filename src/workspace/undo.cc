#include "workspace/undo.h"

#include <algorithm>

#include "base/error.h"
#include "workspace/copy.h"
#include "workspace/snapshot.h"

namespace cordon::workspace {
namespace {

void add_differences(const Snapshot& then, const Snapshot& now, std::vector<std::string>& paths) {
  PathSet differing;
  for (const auto& [one, other] : {std::tie(then, now), std::tie(now, then)}) {
    for (const SnapshotEntry& entry : one) {
      const auto match =
          std::ranges::lower_bound(other, entry.path, PathOrder(), &SnapshotEntry::path);
      if (match == other.end() || *match != entry) differing.insert(entry.path);
    }
  }
  paths.insert(paths.end(), differing.begin(), differing.end());
}

class Undoer {
 public:
  Undoer(Ledger& ledger, const Journal& applied)
      : applied_(applied), record_(ledger.directory_of(applied)), placed_(load_snapshots(record_)) {
    for (const std::string& root : applied.roots)
      roots_.push_back(open_without_links(root, kOpenDirectory));
    for (const Fd& root : roots_) trees_.emplace_back(root);
  }

  // Compares content, not stamps: undoing a later apply leaves the same files with new stamps.
  std::vector<std::string> find_edits() {
    std::vector<std::string> edited;
    for (size_t index = 0; index < applied_.steps.size(); ++index) {
      const Step& step = applied_.steps[index];
      if (!step.is_permanent && !step.undo_skips_if_edited) add_edits(index, edited);
    }
    for (const ModeStep& step : applied_.modes) {
      const uint32_t now = trees_.at(step.location.root).stamp(step.location.path).mode;
      if (step.before != step.after && now != (step.after & (S_IFMT | kPreservedModeBits)))
        edited.push_back(step.location.path);
    }
    return edited;
  }

  Journal plan() {
    Journal journal{.sandbox = applied_.sandbox,
                    .undoes = applied_.id,
                    .roots = applied_.roots,
                    .locks = applied_.locks};
    for (size_t index = 0; index < applied_.steps.size(); ++index) {
      const Step& step = applied_.steps[index];
      const Stamp now = trees_.at(step.location.root).stamp(step.location.path);
      const bool restores = stat_entry(record_, fmt::format("old/{}", index)).has_value();
      // If the old version was not saved, recovery skipped this step, so there is nothing to undo.
      if (step.is_permanent || restores != step.old.exists() || (!restores && !now.exists()))
        continue;
      std::vector<std::string> edited;
      if (step.undo_skips_if_edited) add_edits(index, edited);
      if (!edited.empty()) continue;
      journal.steps.push_back({step.location, now, restores});
      sources_.push_back(index);
    }
    for (const ModeStep& step : applied_.modes) {
      const std::optional<Stat> now = trees_.at(step.location.root).stat(step.location.path);
      if (step.before != step.after && now && S_ISDIR(now->st_mode))
        journal.modes.push_back({step.location, now->st_mode, step.before});
    }
    make_parents_writable(journal);
    return journal;
  }

  // A restored file that replaces another gets a current mtime, so that build tools rebuild from
  // it.
  void build(size_t index, FdRef directory, const std::string& name) {
    const bool replaces = applied_.steps[sources_[index]].has_new_version;
    const auto choose = [&](FdRef, const std::string& path, const Stat& status) {
      FileMetadata metadata = FileMetadata::as(status);
      if (replaces && path.empty()) metadata.modified = {0, UTIME_NOW};
      return std::optional(metadata);
    };
    copy_tree(record_, fmt::format("old/{}", sources_[index]), directory, name, {choose});
  }

 private:
  void add_edits(size_t index, std::vector<std::string>& edited) {
    const TreePath& location = applied_.steps[index].location;
    const Fd& directory = trees_.at(location.root).directory(parent_of(location.path));
    if (!directory) return edited.push_back(std::string(parent_of(location.path)));
    add_differences(placed_.at(index),
                    take_snapshot(directory, std::string(base_name(location.path)), location.path,
                                  location.root != 0),
                    edited);
  }

  const Journal& applied_;
  Fd record_;
  std::vector<Snapshot> placed_;
  std::vector<Fd> roots_;
  std::vector<TreeReader> trees_;
  std::vector<size_t> sources_;  // for each step, the apply's step that it reverses
};

}  // namespace

std::vector<std::string> undo_apply(Ledger& ledger, const Journal& applied, bool force,
                                    const Progress& progress) {
  Undoer undoer(ledger, applied);
  try {
    // Take the stamps before comparing content, so that either find_edits or the transaction sees a
    // concurrent edit.
    Journal journal = undoer.plan();
    if (auto edited = force ? std::vector<std::string>() : undoer.find_edits(); !edited.empty())
      return edited;
    const auto build = [&](size_t index, FdRef directory, const std::string& name) {
      progress(index + 1, journal.steps.size());
      undoer.build(index, directory, name);
    };
    ledger.run(journal, [&](FdRef) { return TransactionWork{build, [] {}}; });
  } catch (const HostChanged& moved) {
    return {moved.what()};
  }
  return {};
}

}  // namespace cordon::workspace
