#include "workspace/saved_tree.h"

#include <thread>

#include "plan/plan.h"
#include "sys/tree.h"
#include "workspace/base_store.h"
#include "workspace/clone.h"
#include "workspace/git/ref_baseline.h"

namespace cordon::workspace {

void store_files(const StagedTree& tree, ContentStore& store, bool is_early) {
  TreeReader files(tree.files());
  Manifest& manifest = tree.manifest();
  bool has_racy = false;
  for (const Manifest::Row& row : manifest.rows()) {
    const Stamp& stamp = row.entry.staged;
    if ((!stamp.is_file() && !stamp.is_link()) || row.entry.has(ManifestEntry::below) ||
        store.has(stamp))
      continue;
    const bool is_recent = is_racy(stamp.changed);
    if (is_early && is_recent) continue;
    has_racy |= is_recent;
    const std::string path(manifest.path_of(row));
    if (!store.add(files, path, stamp) && !is_early)
      fail("{} changed while it was being saved", path);
  }
  // Otherwise the next write could leave a file with the stamp under which it is stored.
  if (has_racy) std::this_thread::sleep_for(std::chrono::nanoseconds(kFileClockLag));
}

void SavedTree::save(const StagedTree& tree, const std::string& storage) {
  make_directories(storage, S_IRWXU);
  const Fd target = cordon::open_file(kCurrentDirectory, storage, kOpenDirectory);
  tree.manifest().share(tree.storage(), target);
  link_bases(tree.storage(), target);
  for (const char* name : {kRefBaselineFile, "source"})
    copy_tree(tree.storage(), name, target, name);
  if (!tree.manifest().header.layers.frozen.empty())
    check(linkat(tree.storage().get(), kHoldFile, target.get(), kHoldFile, 0),
          "use a frozen layer");
}

std::optional<SavedTree> SavedTree::open(const std::string& storage, const std::string& layers_path,
                                         const ContentStore& store) {
  SavedTree tree(store);
  tree.storage_ = try_open(kCurrentDirectory, storage, kOpenDirectory);
  if (!tree.storage_) return std::nullopt;
  tree.manifest_ = Manifest::load(tree.storage_);
  if (const std::string& layer = tree.manifest_.header.layers.frozen; !layer.empty()) {
    tree.frozen_ = open_own(cordon::open_file(kCurrentDirectory, join(layers_path, layer), O_PATH),
                            plan::kTreeFiles, kOpenDirectory);
  }
  return tree;
}

SavedTree SavedTree::with_new_times(Manifest manifest, Fd storage, const ContentStore& store) {
  SavedTree tree(store);
  tree.storage_ = std::move(storage);
  tree.manifest_ = std::move(manifest);
  tree.keeps_times_ = false;
  return tree;
}

std::string SavedTree::host_path() const { return read_link(storage_, "source"); }

Fd SavedTree::open_file(const std::string& path, TreeReader& host) const {
  const ManifestEntry entry = manifest_.at(path);
  if (entry.has(ManifestEntry::shared)) return host.open(path);
  return entry.has(ManifestEntry::below) ? TreeReader(frozen_).open(path)
                                         : store_->open(entry.staged);
}

void SavedTree::extract(const std::string& path, FdRef directory, const std::string& name,
                        Owner owner) const {
  const ManifestEntry entry = manifest_.at(path);
  if (S_ISFIFO(entry.staged.mode))
    return static_cast<void>(
        check(mkfifoat(directory.get(), name.c_str(), entry.staged.mode & ACCESSPERMS), "write {}",
              path));
  if (!entry.has(ManifestEntry::below)) {
    store_->extract(entry.staged, directory, name, owner);
    if (!keeps_times_)
      check(utimensat(directory.get(), name.c_str(), nullptr, AT_SYMLINK_NOFOLLOW), "write {}",
            path);
    return;
  }
  TreeReader layer(frozen_);
  const std::optional<Stat> status = layer.stat(path);
  if (!status) fail("the frozen layer {} lacks {}", manifest_.header.layers.frozen, path);
  copy_leaf(layer.directory(parent_of(path)), std::string(base_name(path)), *status, directory,
            name, {status->st_mode, status->st_mtim, owner, true});
}

}  // namespace cordon::workspace
