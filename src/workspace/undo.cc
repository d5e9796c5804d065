#include "workspace/undo.h"

#include <algorithm>

#include "base/error.h"
#include "workspace/build_times.h"
#include "workspace/copy.h"
#include "workspace/databases.h"
#include "workspace/git/ignore.h"
#include "workspace/git/layout.h"
#include "workspace/git/ref_steps.h"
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
  Undoer(Ledger& ledger, const Journal& applied, const UndoJob& job)
      : applied_(applied),
        job_(job),
        record_(ledger.directory_of(applied)),
        placed_(load_snapshots(record_)) {
    for (const std::string& root : applied.roots)
      roots_.push_back(open_without_links(root, kOpenDirectory));
    for (const Fd& root : roots_) trees_.emplace_back(root);
    ref_host_ = {job.place, applied.roots, trees_};
    ignore_.emplace(roots_.at(0));
  }

  // Compares content, not stamps: undoing a later apply leaves the same files with new stamps.
  std::vector<std::string> find_edits() {
    std::vector<std::string> edited;
    for (size_t index = 0; index < applied_.steps.size(); ++index) {
      const Step& step = applied_.steps[index];
      if (!step.is_permanent && !step.undo_skips_if_edited && has_old(index) == step.old.exists())
        add_edits(index, edited);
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
      const bool restores = has_old(index);
      // If the old version was not saved, the apply skipped this step, so there is nothing to undo.
      if (step.is_permanent || restores != step.old.exists() || (!restores && !now.exists()))
        continue;
      std::vector<std::string> edited;
      if (step.undo_skips_if_edited) add_edits(index, edited);
      if (!edited.empty()) continue;
      journal.steps.push_back({step.location, now, restores});
      sources_.push_back(index);
      note_path(step, now, restores);
    }
    for (const ModeStep& step : applied_.modes) {
      const std::optional<Stat> now = trees_.at(step.location.root).stat(step.location.path);
      if (step.before != step.after && now && S_ISDIR(now->st_mode))
        journal.modes.push_back({step.location, now->st_mode, step.before});
    }
    plan_refs(journal);
    make_parents_writable(journal);
    return journal;
  }

  TransactionWork work(const Journal& journal) {
    return {
        .build =
            [this, &journal](size_t index, FdRef directory, const std::string& name) {
              job_.progress(index + 1, journal.steps.size());
              refs_->has_step(index) ? refs_->build(index, directory, name)
                                     : build(index, directory, name);
            },
        .complete = [this] { refs_->complete([](size_t, size_t) {}); },
        .verify = [this] { verify_refs(result.refs, ref_host_); },
        .on_skipped = [this, &journal](
                          size_t index) { skipped.push_back(journal.steps[index].location.path); }};
  }

  // Outputs that come back were not built from what the user has edited since.
  void outdate_outputs() {
    if (!restores_output_) return;
    std::vector<std::string> sources =
        sources_modified_since(applied_.roots.front(), applied_.time);
    std::erase_if(sources, [this](const std::string& path) {
      return trees_.front().stamp(path).modified >= now_;
    });
    touch_files(roots_.front(), sources);
  }

  Undone result;
  std::vector<std::string> skipped;
  std::vector<std::string> open_databases;

 private:
  [[nodiscard]] bool has_old(size_t index) const {
    return stat_entry(record_, fmt::format("old/{}", index)).has_value();
  }

  void note_path(const Step& step, const Stamp& now, bool restores) {
    const std::string& path = step.location.path;
    if (step.location.root != 0 || git_directory_around(path)) return;
    const bool is_directory = (now.exists() ? now : step.old).is_directory();
    result.paths.emplace_back(restores ? (now.exists() ? 'M' : 'A') : 'D',
                              path + (is_directory ? "/" : ""));
    if (is_open_database(trees_.front(), path)) open_databases.push_back(path);
    if (restores) old_times_.push_back(step.old.modified);
    restores_output_ |= restores && tracked_.is_untracked(path);
  }

  // Whether the user has switched to a new branch with the applied commits, which would keep them
  // without their files.
  bool has_branched_off(const RefChange& ref) {
    const auto is_index = [&](const Step& step) {
      return step.location.root == ref.tree && step.location.path == join(ref.directory, "index");
    };
    if (!is_within(ref.name, "refs/heads") || std::ranges::none_of(applied_.steps, is_index))
      return false;
    const std::string head = value_on_host(ref_host_, {ref.tree, ref.directory, "HEAD"});
    if (!head.starts_with("ref: ")) return false;
    const std::string branch = head.substr(5);
    return ref.before != ref.after && !ref.before.empty() &&
           std::ranges::count(applied_.refs, branch, &RefChange::name) == 0 &&
           value_on_host(ref_host_, {ref.tree, ref.directory, branch}) == ref.after;
  }

  void plan_refs(Journal& journal) {
    for (RefChange ref : applied_.refs) {
      const std::string now = value_on_host(ref_host_, ref);
      if (now != ref.after && now != ref.before) result.kept_refs.push_back(shown_path(ref));
      if (now != ref.after) continue;
      if (has_branched_off(ref)) {
        result.kept_refs.push_back(shown_path(ref));
        continue;
      }
      std::swap(ref.before, ref.after);
      std::swap(ref.stashes_before, ref.stashes_after);
      ref.arrival = RefChange::Arrival::undone;
      result.refs.push_back(std::move(ref));
    }
    if (!applied_.refs.empty()) {
      std::erase_if(journal.locks, [](const TreePath& lock) {
        const std::string_view name = base_name(lock.path);
        return name != "index.lock" && name != "config.lock" && name != "shallow.lock";
      });
    }
    ref_files_ = plan_ref_files(result.refs, ref_host_, false, journal.locks);
    sort_changes(ref_files_);
    refs_.emplace(journal, ref_files_, trees_, std::span<const StagedTree>());
    std::ranges::sort(old_times_);
  }

  // Restored files get current mtimes in their old order, so that build tools rebuild from them.
  // What lies in a git-ignored directory was built earlier, and keeps its own.
  void build(size_t index, FdRef directory, const std::string& name) {
    const Step& step = applied_.steps[sources_[index]];
    const size_t ignored =
        step.location.root == 0 ? ignore_->ignored_part(step.location.path, false) : 0;
    const bool is_output =
        ignored != 0 && ignored < step.location.path.size() && !tracked_.has(step.location.path);
    const auto choose = [&](FdRef, const std::string& path, const Stat& status) {
      FileMetadata metadata = FileMetadata::as(status);
      if (!is_output && path.empty())
        metadata.modified = timespec_of(
            now_ + (std::ranges::lower_bound(old_times_, step.old.modified) - old_times_.begin()));
      return std::optional(metadata);
    };
    copy_tree(record_, fmt::format("old/{}", sources_[index]), directory, name, {choose});
  }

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
  const UndoJob& job_;
  Fd record_;
  std::vector<Snapshot> placed_;
  std::vector<Fd> roots_;
  std::vector<TreeReader> trees_;
  std::vector<size_t> sources_;  // for each step, the apply's step that it reverses
  const TrackedFiles tracked_{applied_.roots.at(0)};
  std::optional<GitIgnore> ignore_;
  RefHost ref_host_;
  std::vector<Change> ref_files_;
  std::optional<StepBuilder> refs_;
  std::vector<int64_t> old_times_;
  bool restores_output_ = false;
  const int64_t now_ = wall_clock_now();
};

}  // namespace

Undone undo_apply(Ledger& ledger, const Journal& applied, const UndoJob& job) {
  Undoer undoer(ledger, applied, job);
  Undone& result = undoer.result;
  try {
    // Take the stamps before comparing content, so that either find_edits or the transaction sees a
    // concurrent edit.
    Journal journal = undoer.plan();
    if (!undoer.open_databases.empty())
      fail("cannot undo while a program has the database {} open",
           database_of(undoer.open_databases.front()));
    if (!job.force) {
      result.edited = undoer.find_edits();
      std::ranges::move(std::exchange(result.kept_refs, {}), std::back_inserter(result.edited));
    }
    if (!result.edited.empty() || job.is_dry_run) return std::move(result);
    ledger.run(journal, [&](FdRef) { return undoer.work(journal); });
    undoer.outdate_outputs();
    std::erase_if(result.paths, [&](const auto& each) {
      return std::ranges::count(undoer.skipped, each.second) > 0;
    });
  } catch (const HostChanged& moved) {
    result.edited = {moved.what()};
  }
  return std::move(result);
}

}  // namespace cordon::workspace
