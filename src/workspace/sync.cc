#include "workspace/sync.h"

#include <algorithm>
#include <deque>

#include "workspace/databases.h"
#include "workspace/discard.h"
#include "workspace/git/holds.h"
#include "workspace/git/layout.h"
#include "workspace/git/objects.h"
#include "workspace/git/ref_baseline.h"
#include "workspace/git/ref_steps.h"

namespace cordon::workspace {
namespace {

bool is_git_index(const Change& change) {
  return is_merged(change) && base_name(change.path) == "index";
}

// Writes into one tree.
class SyncWriter {
 public:
  SyncWriter(const StagedTree& tree, const StagedTree& workspace)
      : tree_(tree), versions_(tree, workspace) {}

  // The manifest is saved later. Until then the merged file has its old base, and merges again to
  // the same result.
  void write(const std::string& path, std::string_view text, uint32_t mode) {
    restore_directory(std::string(parent_of(path)));
    ManifestEntry entry = manifest_.at(path);
    const std::optional<Stamp> stamp = writer_.put_text(path, text, mode, entry, {0, UTIME_NOW});
    if (!stamp)
      fail("cannot write {} in the sandbox, which has just changed it", tree_.shown_path(path));
    entry.staged = *stamp;
    entry.set(ManifestEntry::below | ManifestEntry::shared | ManifestEntry::omitted, false);
    entry.set(ManifestEntry::changed);
    manifest_.set(path, entry);
  }

  void rebase(const std::string& path) {
    manifest_.set(path, versions_.with_hosts_version_as_base(path));
  }

  void write_merge(const Change& change) {
    const Merge& merge = *change.merge;
    const std::string& path = merge.moved_to.empty() ? change.path : merge.moved_to;
    if (change.content && is_merged(change)) {
      write(path, versions_.screen.judge(path, *change.content).masked.value_or(*change.content),
            change.after.mode);
    } else if (merge.text) {
      write(path, *merge.text, merge.mode);
    }
    rebase(path);
    if (path == change.path) return;
    manifest_.forget(change.path);
    // The host has moved the directory too, unless the sandbox has other files in it.
    for (auto above = parent_of(change.path); !versions_.host().stat(above);
         above = parent_of(above))
      manifest_.set(std::string(above), versions_.with_own_version_as_base(std::string(above)));
  }

  // A merged index has the host's stat data, with which git would read every file again, and would
  // refuse to abort a merge.
  void refresh_index(const Change& change, Owner inside) {
    const StagedTree& workspace = versions_.workspace();
    const auto top = work_tree_of_index(tree_, change.path, workspace.host_path());
    std::optional<GitIndex> index =
        GitIndex::parse(versions_.staged().read(change.path, kMaxIndexBytes).value_or(""));
    if (!top || !index) return;
    TreeReader own = workspace.reader();
    const int64_t written = change.before.modified;
    for (GitIndex::Entry& each : index->entries) {
      const std::string path = join(*top, each.path);
      const ManifestEntry entry = workspace.manifest().at(path);
      if (!entry.staged.is_file() || entry.has(ManifestEntry::below)) continue;
      const auto has_its_blob = [&] {
        const std::string text = own.read(path, kMaxMergedBytes).value_or("");
        return Digest(index->hash_bytes)
                   .add(fmt::format("blob {}{}", entry.staged.size, '\0'))
                   .add(text)
                   .finish() == each.id();
      };
      if ((!entry.has(ManifestEntry::changed) && entry.base.modified < written &&
           each.has_stamp(entry.base)) ||
          has_its_blob())
        each.set_stamp(entry.staged, inside);
    }
    write(change.path, index->serialize(), change.after.mode);
  }

  void write_generated(const Change& change) {
    if (change.content &&
        (change.git != GitRole::object || !manifest_.at(change.path).staged.exists()))
      write(change.path, *change.content, change.after.mode);
    if (change.git == GitRole::object || change.after.is_directory() ||
        change.before.is_directory())
      return;
    if (const ManifestEntry entry = manifest_.at(change.path); !change.after.exists()) {
      if (entry.staged.exists()) writer_.remove(change.path, entry);
      writer_.cover(change.path);
      manifest_.set(change.path, {.base = change.before});
    }
    rebase(change.path);
  }

  // The sandbox's refs are laid over the host's files of refs, so those must all arrive.
  void take_hosts_refs(const PathSet& written) {
    GitLayout layout(tree_);
    manifest_.for_each_with(ManifestEntry::changed, [&](const std::string& path,
                                                        const auto& entry) {
      if (written.contains(path) || entry.staged.is_directory() ||
          !repository_of_state(tree_, path))
        return;
      const GitLocation at = layout.locate({path}).value_or(GitLocation());
      if ((stores_refs(at.inner) || at.inner == kStashLog) && !is_temporary_git_file(at.inner) &&
          versions_.host().stamp(join(at.directory, "HEAD")).is_file())
        manifest_.forget(path);
    });
    remove_file(tree_.storage(), kRefBaselineFile);
  }

  void restore_directory(const std::string& path) {
    if (manifest_.at(path).staged.is_directory()) return;
    restore_directory(std::string(parent_of(path)));
    const Stamp on_host = versions_.host().stamp(path);
    const Stamp stamp = {S_IFDIR | S_IRWXU | (on_host.is_directory() ? on_host.mode : 0755)};
    if (!writer_.make_directory(path, stamp.mode)) fail("cannot make {} in the sandbox", path);
    const bool has_base = on_host.is_directory() && !tree_.is_among_shared_objects(path);
    manifest_.set(path, {.base = has_base ? stamp : Stamp(),
                         .staged = stamp,
                         .flags = has_base ? uint64_t{0} : ManifestEntry::changed});
  }

 private:
  const StagedTree& tree_;
  Manifest& manifest_ = tree_.manifest();
  Versions versions_;
  TreeWriter writer_{tree_};
};

// A branch whose commits conflict stays where it is, and git is left in the middle of a merge.
void sync_git(std::span<const StagedTree> trees, const ChangeSet& all,
              std::deque<SyncWriter>& writers) {
  std::vector<std::string> roots;
  std::vector<TreeReader> host;
  for (const StagedTree& tree : trees) {
    roots.push_back(tree.host_path());
    host.emplace_back(tree.host());
  }
  std::vector<RefChange> refs = all.refs;
  std::vector<Change> files;
  std::vector<RefBaseline> earlier_bases(trees.size());
  for (RefChange& ref : refs) {
    if (ref.conflict == Conflict::none) continue;
    ref.after = ref.own;
    if (ref.conflicting_paths.empty() || !ref.checked_out_in) continue;
    if (ref.merge_head.empty() && is_object_id(ref.base))
      earlier_bases[ref.tree][key_of_base_before_merge(ref.directory, ref.name, ref.before)] = {
          ref.base};
    const std::string id = ref.merge_head.empty() ? ref.before : ref.merge_head;
    writers[ref.tree].write(join(*ref.checked_out_in, "MERGE_HEAD"), id + "\n", S_IFREG | 0644);
    writers[ref.tree].write(join(*ref.checked_out_in, "MERGE_MSG"), "Merge the host's commits\n",
                            S_IFREG | 0644);
  }
  std::vector<TreePath> locks;
  const auto add_objects = [&](ScratchRepository& git, const RefChange& ref) {
    TreeReader staged = trees[ref.tree].reader();
    git.add_objects(all.changes, staged, common_directory_of(ref.directory));
  };
  files = plan_ref_files(refs, {trees.front().git_place(), roots, host, add_objects}, false, locks);
  std::vector<PathSet> written(trees.size());
  for (const Change& change : files) {
    writers[change.tree].write_generated(change);
    written[change.tree].insert(change.path);
  }
  for (size_t index = 0; index < trees.size(); ++index) {
    writers[index].take_hosts_refs(written[index]);
    save_ref_baseline(trees[index].storage(), earlier_bases[index]);
  }
}

}  // namespace

SyncPlan plan_sync(std::span<const StagedTree> trees, const ChangeSet& all,
                   OnConflict on_conflict) {
  SyncPlan plan;
  plan.conflicts.git_failure = all.git_failure;
  for (const Change& change : all.changes) {
    const bool has_merge = change.merge && (change.merge->text || !change.merge->partner.empty());
    const bool has_markers = has_merge && (!change.merge->lines.empty() || is_git_index(change));
    if (change.conflict == Conflict::none || change.conflict == Conflict::masked) {
      const bool is_merged_config =
          change.merge && change.content && is_merged(change) &&
          change.before != trees[change.tree].manifest().at(change.path).base;
      if (has_merge || is_merged_config) plan.merged.changes.push_back(change);
    } else if (change.output_part != 0 || (is_merged(change) && !is_git_index(change))) {
      continue;  // the sandbox keeps its own
    } else if (has_markers && (on_conflict == OnConflict::mark ||
                               (on_conflict == OnConflict::overwrite && is_git_index(change)))) {
      plan.marked.changes.push_back(change);
    } else {
      TreeReader own = trees[change.tree].reader();
      const bool may_replace = on_conflict == OnConflict::overwrite && !is_git_index(change) &&
                               !(change.is_database && is_open_database(own, change.path));
      (may_replace ? plan.replaced : plan.conflicts).changes.push_back(change);
    }
  }
  for (const RefChange& ref : all.refs) {
    // The sandbox's other refs stay as they are, and are a conflict at the next apply.
    if (ref.conflict == Conflict::none || ref.conflict == Conflict::drops_commits ||
        ref.conflict == Conflict::unmerged) {
      if (ref.after != ref.own && ref.name != kStashRef) plan.merged.refs.push_back(ref);
    } else {
      const bool may_mark =
          on_conflict != OnConflict::refuse && !ref.conflicting_paths.empty() && ref.checked_out_in;
      (may_mark ? plan.marked : plan.conflicts).refs.push_back(ref);
    }
  }
  plan.conflicts.apart = all.apart;
  return plan;
}

void carry_out_sync(std::span<const StagedTree> trees, const ChangeSet& all, const SyncPlan& plan,
                    Owner inside, const std::function<RefreshResult(bool holds_git)>& refresh) {
  const auto write = [&](const std::function<void(std::deque<SyncWriter>&)>& step) {
    std::deque<SyncWriter> writers;
    for (const StagedTree& tree : trees) writers.emplace_back(tree, trees.front());
    step(writers);
    writers.clear();
    for (const StagedTree& tree : trees) {
      tree.manifest().header.is_surveyed = false;
      tree.save();
    }
  };
  const auto write_merges = [&](std::deque<SyncWriter>& writers, bool of_indexes) {
    for (const ChangeSet* set : {&plan.merged, &plan.marked}) {
      for (const Change& change : set->changes) {
        if (is_git_index(change) == of_indexes) writers[change.tree].write_merge(change);
      }
    }
  };
  write([&](std::deque<SyncWriter>& writers) {
    write_merges(writers, false);
    for (const Change& change : all.changes) {
      if (change.keeps_directory) writers[change.tree].restore_directory(change.path);
    }
  });
  std::vector<std::vector<std::string>> replaced(trees.size());
  for (const Change& change : plan.replaced.changes) replaced[change.tree].push_back(change.path);
  for (size_t index = 0; index < trees.size(); ++index)
    discard_paths(trees[index], replaced[index]);
  if (!refresh(true).holds_git) return;
  write([&](std::deque<SyncWriter>& writers) {
    for (const Change& change : all.changes) {
      if (change.git == GitRole::object) writers[change.tree].write_generated(change);
    }
    write_merges(writers, true);
    sync_git(trees, all, writers);
  });
  refresh(false);
  write([&](std::deque<SyncWriter>& writers) {
    for (const ChangeSet* set : {&plan.merged, &plan.marked}) {
      for (const Change& change : set->changes) {
        if (is_git_index(change)) writers[change.tree].refresh_index(change, inside);
      }
    }
  });
}

void rewrite_own_version(std::span<const StagedTree> trees, const Change& change,
                         std::string_view text) {
  const StagedTree& tree = trees[change.tree];
  SyncWriter(tree, trees.front()).write(change.path, text, change.after.mode);
  tree.manifest().header.is_surveyed = false;
  tree.save();
}

}  // namespace cordon::workspace
