#include "workspace/discard.h"

#include <ranges>

#include "base/error.h"
#include "sys/tree.h"
#include "workspace/upper_layer.h"

namespace cordon::workspace {
namespace {

void remove_own_version(const StagedTree& tree, const std::string& path) {
  const ManifestEntry entry = tree.manifest().at(path);
  if (!entry.staged.exists() || entry.has(ManifestEntry::below) || tree.is_live()) return;
  const WritableDirectory parent(tree.files(), parent_of(path));
  const std::string name(base_name(path));
  if (!parent || unlinkat(parent.fd().get(), name.c_str(),
                          entry.staged.is_directory() ? AT_REMOVEDIR : 0) == 0)
    tree.manifest().edit(path, [](ManifestEntry& own) { own.staged = {}; });
}

// New files go first, as that frees space, and their absence is no change. Any other file must be
// marked on the disk before it is removed; otherwise a crash would turn it into a deletion.
void drop(const StagedTree& tree, const std::vector<std::string>& paths) {
  Manifest& manifest = tree.manifest();
  std::vector<std::string> remaining;
  for (const std::string& path : paths | std::views::reverse) {
    const ManifestEntry entry = manifest.at(path);
    if (!entry.base.exists()) remove_own_version(tree, path);
    if (manifest.at(path).is_blank() && manifest.header.layers.empty()) continue;
    manifest.forget(path);
    remaining.push_back(path);
  }
  tree.save();
  for (const std::string& path : remaining) remove_own_version(tree, path);
  tree.save();
}

}  // namespace

void discard_paths(const StagedTree& tree, const std::vector<std::string>& paths) {
  Manifest& manifest = tree.manifest();
  PathSet all(paths.begin(), paths.end());
  for (const std::string& path : paths) {
    if (!manifest.at(path).base.exists()) continue;
    for (auto above = parent_of(path); !above.empty() && !all.contains(above);
         above = parent_of(above)) {
      const Stamp own = manifest.at(above).staged;
      if (own.is_directory()) break;
      if (own.exists()) fail("the sandbox has a file in the place of the directory {}", above);
      all.emplace(above);
    }
  }
  std::vector<std::string> dropped;
  for (const std::string& path : all) {
    ManifestEntry entry = manifest.at(path);
    bool is_kept = false;
    if (entry.staged.is_directory()) {
      manifest.for_each(path, [&](const std::string& inner, const ManifestEntry& each) {
        is_kept = is_kept || (each.staged.exists() && !all.contains(inner));
      });
    }
    if (!is_kept) {
      dropped.push_back(path);
    } else if (entry.base.is_directory()) {
      // Without a base, no scan would find what the host has removed beneath it.
      entry.base = entry.staged;
      entry.set(ManifestEntry::changed, false);
      entry.set(ManifestEntry::wanted);
      manifest.set(path, entry);
    }
  }
  drop(tree, dropped);
}

void discard_entries(const StagedTree& tree, uint64_t flags) {
  Manifest& manifest = tree.manifest();
  manifest.for_each_with(flags & ManifestEntry::decorated, [&](const std::string& path,
                                                               const auto&) {
    if (const Fd directory = open_own(tree.files(), path, kOpenDirectory))
      remove_decorations(directory);
    manifest.edit(path, [](ManifestEntry& entry) { entry.set(ManifestEntry::decorated, false); });
  });
  std::vector<std::string> paths;
  manifest.for_each_with(flags,
                         [&](const std::string& path, const auto&) { paths.push_back(path); });
  drop(tree, paths);
}

}  // namespace cordon::workspace
