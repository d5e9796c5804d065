// A sandbox's version of one host directory, kept in its own storage directory as either an
// overlay's upper layer or a full copy.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "workspace/survey.h"
#include "workspace/tree_reader.h"

namespace cordon::workspace {

// A file in the storage directory of an image's layer. It lists the owners that the layer's files
// have during a run with subordinate ids.
inline constexpr const char* kOwnersFile = "owners";

struct DiskSpace {
  uint64_t bytes = 0;
  uint64_t inodes = 0;
};

class StagedTree {
 public:
  struct Settings {
    std::string host_path;
    bool is_copy = false;
    PathSet hidden;
    Owner owner;  // the workload's uid and gid on the host
  };

  // Returns nullopt if `storage` does not contain a complete tree.
  static std::optional<StagedTree> open(const std::string& storage);

  // Reuses the tree in `storage` if `keep` is set, and otherwise starts from the host's. Paths that
  // a new copy could not read are added to `left_out`.
  static StagedTree prepare(const std::string& storage, const Settings& settings, bool keep,
                            std::vector<std::string>& left_out);

  [[nodiscard]] const std::string& host_path() const { return host_path_; }
  [[nodiscard]] bool is_copy() const { return is_copy_; }
  [[nodiscard]] bool is_git_directory() const { return base_name(storage_path_) == "git"; }
  [[nodiscard]] const PathSet& hidden() const { return hidden_; }
  [[nodiscard]] FdRef storage() const { return storage_; }
  [[nodiscard]] FdRef staged() const { return staged_; }
  [[nodiscard]] FdRef host() const;

  // Does the clean-up that `prepare` defers to keep it off the start-up path.
  void tidy() const;

  // True for an overlay with an empty upper layer, which needs no comparison with the host.
  [[nodiscard]] bool is_untouched() const;

  [[nodiscard]] Survey compare_with_host(const RunStart* run) const;
  // Saves the survey's baselines and removes redundant entries. The sandbox must not be running.
  void settle(const Survey& survey);
  // Resets the baselines if a power cut has corrupted them. Changes to paths that exist on the host
  // are then conflicts.
  void reset_corrupt_baselines();
  // Restores the host's version of `paths`, which must be changed paths in path order. A directory
  // that contains other changes is kept.
  void revert(const std::vector<std::string>& paths);
  // The disk space that `revert` needs, net of what it frees.
  [[nodiscard]] DiskSpace space_to_revert(const std::vector<std::string>& paths) const;
  // Copies this tree's storage to `name` in `directory`.
  void clone_into(FdRef directory, const std::string& name) const;
  // Discards everything that is staged.
  void clear();

  // Reads a regular file as the sandbox sees it. On an overlay, that may be the host's file.
  [[nodiscard]] std::optional<std::string> read(const std::string& path, size_t limit) const;
  // Replaces the content of a file that the sandbox sees, keeping its mtime.
  void write(const std::string& path, std::string_view content);

 private:
  StagedTree() = default;

  void hide_more(const PathSet& hidden);
  [[nodiscard]] bool shows_host_at(std::string_view path) const;
  Fd copy_up_directory(std::string_view path);

  std::string storage_path_;
  std::string host_path_;
  bool is_copy_ = false;
  PathSet hidden_;
  Fd storage_;
  Fd staged_;
  mutable Fd host_;
};

// Recursively changes the owner of a tree that a workload wrote, unless its root already has that
// owner.
void chown_tree(FdRef tree, Owner owner);

}  // namespace cordon::workspace
