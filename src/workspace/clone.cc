#include "workspace/clone.h"

#include <sys/file.h>

#include <cstdio>

#include "base/codec.h"
#include "base/text.h"
#include "plan/plan.h"
#include "sys/tree.h"
#include "workspace/base_store.h"
#include "workspace/copy.h"
#include "workspace/git/ref_baseline.h"
#include "workspace/layers.h"

namespace cordon::workspace {
namespace {

// A symlink with the id of the layer that was last made from a tree.
constexpr const char* kLastLayerLink = "last-layer";
// A smaller tree is always copied, as an overlay would cost more than it saves.
constexpr uint64_t kSmallestFrozenTree = 16 << 20;

bool has_reflinks(const StagedTree& tree) {
  const Fd any = try_open(tree.storage(), kManifestFile, O_RDONLY);
  return try_reflink(any, try_open(tree.storage(), ".", O_TMPFILE | O_WRONLY, 0600));
}

bool is_worth_freezing(const StagedTree& tree) {
  constexpr uint64_t kBlock = 4096;
  uint64_t bytes = 0;
  for (const Manifest::Row& row : tree.manifest().rows()) {
    if (row.entry.staged.exists() && !row.entry.has(ManifestEntry::below))
      bytes += std::max(row.entry.staged.size, kBlock);
  }
  return bytes >= kSmallestFrozenTree && !has_reflinks(tree);
}

decltype(TreeCopy::choose) giving_to(std::optional<Owner> owner) {
  return [owner](FdRef /*directory*/, const std::string& /*path*/, const Stat& status) {
    FileMetadata metadata = FileMetadata::as(status);
    if (S_ISREG(status.st_mode) && owner && *owner != metadata.owner)
      metadata.mode &= ~(S_ISUID | S_ISGID);
    metadata.owner = owner.value_or(metadata.owner);
    return metadata;
  };
}

// The stamps include inode numbers and ctimes, so only the same tree in the same state has this id.
// A layer may not have been flushed, so it is not found again after a reboot.
std::string layer_id_of(const StagedTree& tree) {
  Manifest& manifest = tree.manifest();
  std::string facts = encoded(manifest.header) + tree.host_path() +
                      read_file(kCurrentDirectory, "/proc/sys/kernel/random/boot_id");
  for (const Manifest::Row& row : manifest.rows()) {
    for (const Stamp& stamp : {row.entry.base, row.entry.staged}) {
      for (const uint64_t number :
           {uint64_t{stamp.mode}, stamp.inode, static_cast<uint64_t>(stamp.changed)})
        encode(facts, number);
    }
    encode(facts, row.entry.flags);
    facts += manifest.path_of(row);
  }
  return to_hex(fingerprint_of(facts));
}

// Files that have not changed since the tree's last layer are linked from there. Neither layer is
// ever written.
void make_layer(const StagedTree& tree, FdRef layers, const std::string& id,
                std::optional<Owner> owner) {
  const std::string draft = "." + random_hex(8);
  make_directory(layers, draft, S_IRWXU);
  const Fd layer = open_file(layers, draft, kOpenDirectory);
  const Fd last =
      try_open(layers, try_read_link(tree.storage(), kLastLayerLink).value_or(""), O_PATH);
  const Fd last_files = last ? open_own(last, plan::kTreeFiles, kOpenDirectory) : Fd();
  const Manifest last_manifest = last_files ? Manifest::load(last) : Manifest();
  TreeReader last_reader(last_files);
  const auto link = [&](const std::string& path, const Stat& original, FdRef to,
                        const std::string& name) {
    return last_manifest.at(path).staged == Stamp::of(original) &&
           linkat(last_reader.directory(parent_of(path)).get(), name.c_str(), to.get(),
                  name.c_str(), 0) == 0;
  };
  copy_tree(tree.storage(), tree.files_name(), layer, plan::kTreeFiles,
            {.choose = giving_to(owner), .provide = link});
  Manifest manifest = tree.manifest();
  manifest.for_each("", [&](const std::string& path, ManifestEntry entry) {
    entry.staged_listing = 0;
    if (entry.staged.exists() && !path.empty()) entry.set(ManifestEntry::below);
    manifest.set(path, entry);
  });
  manifest.header.layers.frozen = id;
  manifest.write(layer);
  create_file(layer, kHoldFile, "", 0600);
  if (renameat(layers.get(), draft.c_str(), layers.get(), id.c_str()) < 0)
    remove_tree(layers, draft);
}

void clone_onto_layer(const StagedTree& tree, FdRef target, std::optional<Owner> owner) {
  make_directories(tree.layers_path(), S_IRWXU);
  const Fd layers = open_file(kCurrentDirectory, tree.layers_path(), kOpenDirectory);
  check(retry([&] { return flock(layers.get(), LOCK_SH); }), "lock the frozen layers");
  const std::string id = layer_id_of(tree);
  if (!stat_entry(layers, id)) make_layer(tree, layers, id, owner);
  for (const char* name : {kHoldFile, kManifestFile})
    check(linkat(layers.get(), join(id, name).c_str(), target.get(), name, 0),
          "use a frozen layer");
  make_directory(target, plan::kTreeFiles, S_IRWXU);
  set_metadata(open_beneath(target, plan::kTreeFiles, kOpenDirectory),
               giving_to(owner)(target, "", stat_of(tree.files())).value(), "the tree");
  remove_file(tree.storage(), kLastLayerLink);
  check(symlinkat(id.c_str(), tree.storage().get(), kLastLayerLink), "note the frozen layer");
}

void clone_own_files(const StagedTree& tree, FdRef target, std::optional<Owner> owner) {
  Manifest manifest = tree.manifest();
  const auto restamp = [&](const std::string& path, const Stat& original, const Stat& copy) {
    manifest.edit(path, [&](ManifestEntry& entry) {
      if (entry.staged == Stamp::of(original)) entry.staged = Stamp::of(copy);
      entry.staged_listing = 0;
    });
  };
  copy_tree(tree.storage(), tree.files_name(), target, plan::kTreeFiles,
            {.choose = giving_to(owner), .done = restamp});
  if (manifest.header.layers.frozen.empty()) return manifest.write(target);
  check(linkat(tree.storage().get(), kHoldFile, target.get(), kHoldFile, 0), "use a frozen layer");
  check(linkat(tree.storage().get(), kManifestFile, target.get(), kManifestFile, 0),
        "use a frozen layer");
  manifest.save_as_delta(target);
}

}  // namespace

void clone_tree(const StagedTree& tree, const std::string& storage, std::optional<Owner> owner) {
  make_directories(storage, S_IRWXU);
  const Fd target = open_file(kCurrentDirectory, storage, kOpenDirectory);
  const Layers& layers = tree.manifest().header.layers;
  const bool freezes =
      layers.frozen.empty() && !layers.shared.contains("") && is_worth_freezing(tree);
  freezes ? clone_onto_layer(tree, target, owner) : clone_own_files(tree, target, owner);
  for (const char* name : {kRefBaselineFile, "source"})
    copy_tree(tree.storage(), name, target, name);
  link_bases(tree.storage(), target);
}

void prepare_for_clones(const StagedTree& tree) {
  if (tree.manifest().header.layers.frozen.empty()) return;
  tree.look({});
  if (is_worth_freezing(tree)) thaw(tree);
}

void sweep_frozen_layers(const std::string& layers_path) {
  const Fd layers = try_open(kCurrentDirectory, layers_path, kOpenDirectory);
  if (!layers || flock(layers.get(), LOCK_EX | LOCK_NB) < 0) return;
  for (const DirectoryEntry& entry : list_directory(layers)) {
    if (try_stat(layers, join(entry.name, kHoldFile)).value_or(Stat{}).st_nlink > 1) continue;
    // A half-removed layer must not be found by its id.
    const std::string doomed = "." + random_hex(8);
    const bool is_renamed =
        renameat(layers.get(), entry.name.c_str(), layers.get(), doomed.c_str()) == 0;
    remove_tree(layers, is_renamed ? doomed : entry.name);
  }
}

}  // namespace cordon::workspace
