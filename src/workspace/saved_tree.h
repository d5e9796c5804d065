// A tree in a checkpoint: its manifest and its bases, all by hard links, with its files in the
// sandbox's ContentStore.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "workspace/content_store.h"
#include "workspace/staged_tree.h"

namespace cordon::workspace {

// Stores what the sandbox's own files have that `store` lacks. StagedTree::look must have run. If
// the workload may be writing, set `is_early`: a file that is not settled is then left out.
void store_files(const StagedTree& tree, ContentStore& store, bool is_early);

class SavedTree {
 public:
  // Makes `storage`. `store_files` must have stored every file.
  static void save(const StagedTree& tree, const std::string& storage);
  // Returns nullopt if there is no such directory.
  static std::optional<SavedTree> open(const std::string& storage, const std::string& layers_path,
                                       const ContentStore& store);
  // For a manifest that was made in memory. `extract` then gives each file the present time.
  static SavedTree with_new_times(Manifest manifest, Fd storage, const ContentStore& store);

  [[nodiscard]] Manifest& manifest() const { return manifest_; }
  [[nodiscard]] FdRef storage() const { return storage_; }
  [[nodiscard]] std::string host_path() const;
  // As TreeReader::open. A shared file is read from `host`.
  [[nodiscard]] Fd open_file(const std::string& path, TreeReader& host) const;
  // Makes a file or symlink that is not shared, with its mode and mtime.
  void extract(const std::string& path, FdRef directory, const std::string& name,
               Owner owner) const;

 private:
  explicit SavedTree(const ContentStore& store) : store_(&store) {}

  const ContentStore* store_;
  Fd storage_;
  Fd frozen_;
  mutable Manifest manifest_;
  bool keeps_times_ = true;
};

}  // namespace cordon::workspace
