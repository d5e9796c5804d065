#include "workspace/layers.h"

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "sys/tree.h"
#include "workspace/copy.h"
#include "workspace/tree_writer.h"

namespace cordon::workspace {
namespace {

constexpr const char* kOldWorkdir = "work/spent";

// Makes merged directories the tree's own. Lower layers must have nothing left to show in them.
void make_own(const StagedTree& tree, const std::vector<std::string>& directories) {
  for (const std::string& path : directories) {
    if (const WritableDirectory own(tree.files(), path); own) remove_whiteouts(own.fd());
  }
}

void arrange_directory(const StagedTree& tree, const std::string& path) {
  const WritableDirectory own(tree.files(), path);
  if (!own) return;
  Manifest& manifest = tree.manifest();
  for (const DirectoryEntry& entry : list_directory(own.fd())) {
    if (!S_ISDIR(entry.type)) continue;
    const std::string inner = join(path, entry.name);
    const bool is_merged = manifest.at(inner).has(ManifestEntry::below);
    set_opaque(own.fd(), entry.name, !is_merged);
    if (is_merged) arrange_directory(tree, inner);
  }
  // In a directory that is not merged after all, overlayfs would list the whiteouts.
  if (!tree.has_lower_directory(path)) return remove_whiteouts(own.fd());
  if (manifest.header.layers.shared.empty()) return;
  for (const DirectoryEntry& entry : TreeReader(tree.host()).list(path)) {
    if (!manifest.at(join(path, entry.name)).staged.exists()) make_whiteout(own.fd(), entry.name);
  }
}

}  // namespace

void thaw(const StagedTree& tree) {
  Manifest& manifest = tree.manifest();
  if (manifest.header.layers.frozen.empty()) return;
  TreeWriter writer(tree);
  TreeReader frozen(tree.lower().front());
  const Owner owner = owner_of(stat_of(tree.files()));
  std::vector<std::string> directories = {""};
  manifest.for_each_with(ManifestEntry::below, [&](const std::string& path, ManifestEntry entry) {
    if (entry.has(ManifestEntry::shared)) return;
    if (entry.staged.is_directory()) {
      writer.own_directory(path);
      return directories.push_back(path);
    }
    const std::optional<Stat> status = frozen.stat(path);
    if (!status) fail("the frozen layer {} lacks {}", manifest.header.layers.frozen, path);
    FileMetadata metadata = FileMetadata::as(*status);
    metadata.owner = owner;
    copy_leaf(frozen.directory(parent_of(path)), std::string(base_name(path)), *status,
              writer.drafts(), "thawed", metadata);
    entry.staged = writer.put(path, "thawed", entry).value();
    entry.set(ManifestEntry::below, false);
    manifest.set(path, entry);
  });
  manifest.header.layers.frozen.clear();
  if (!manifest.header.layers.shared.empty()) {
    // The frozen layer had the whiteouts for the shared directories.
    manifest.for_each("", [&](const std::string& path, const ManifestEntry& entry) {
      if (entry.base.exists() && !entry.staged.exists()) writer.cover(path);
    });
    return stop_sharing(tree, true);
  }
  for (const std::string& path : directories)
    manifest.edit(path, [](ManifestEntry& entry) { entry.set(ManifestEntry::below, false); });
  tree.save();
  make_own(tree, directories);
}

void stop_sharing(const StagedTree& tree, bool keeps_chosen) {
  Manifest& manifest = tree.manifest();
  Layers& layers = manifest.header.layers;
  if (!layers.frozen.empty()) return;
  if (layers.shared.empty() && !manifest.has_any(ManifestEntry::below)) return;
  std::erase_if(layers.shared, [&](const std::string& path) {
    return !keeps_chosen || !manifest.at(path).has(ManifestEntry::shared);
  });
  if (layers.shared.empty()) layers = {};
  std::vector<std::string> directories;
  if (layers.shared.empty()) directories.emplace_back();
  TreeReader own(tree.files());
  const std::span<const Manifest::Row> rows = manifest.rows();
  for (size_t row = 1; row < rows.size();) {
    const std::string path(manifest.path_of(rows[row]));
    ManifestEntry entry = rows[row].entry;
    const auto next = layers.shared.lower_bound(path);
    const bool is_kept = next != layers.shared.end() && is_within(*next, path);
    row = !entry.has(ManifestEntry::below) || (is_kept && *next == path) ? rows[row].end : row + 1;
    if (is_kept || !entry.has(ManifestEntry::below)) continue;
    const bool has_own = entry.staged.is_directory() && own.stamp(path).is_directory();
    entry.set(ManifestEntry::below | ManifestEntry::shared, false);
    entry.host_listing = 0;
    manifest.set(path, has_own ? entry : ManifestEntry());
    has_own ? directories.push_back(path) : manifest.forget(path);
  }
  if (directories.empty()) return;
  tree.save();
  make_own(tree, directories);
}

void arrange_upper_layer(const StagedTree& tree) { arrange_directory(tree, ""); }

void renew_workdir(FdRef storage) {
  make_directory(storage, "work", S_IRWXU);
  const auto move = [&] {
    return renameat(storage.get(), "work/work", storage.get(), kOldWorkdir);
  };
  if (move() == 0 || errno == ENOENT) return;
  remove_old_workdir(storage);
  if (move() < 0) remove_tree(storage, "work/work");
}

void remove_old_workdir(FdRef storage) { remove_tree(storage, kOldWorkdir); }

}  // namespace cordon::workspace
