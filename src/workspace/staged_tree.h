// A sandbox's version of one host folder, kept in a storage folder of its own: as an overlay's
// upper layer, or as a whole copy.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "workspace/survey.h"
#include "workspace/tree_reader.h"

namespace cordon {

// In an image's storage folder: who owns its files while a run has subordinate ids.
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
    Owner owner;  // the workload, on the host
  };

  // Nothing if `storage` holds no complete tree.
  static std::optional<StagedTree> open(const std::string& storage);

  // Continues what `storage` holds if `keep` is set, else starts afresh. Lists in `left_out` what a
  // new copy could not read.
  static StagedTree prepare(const std::string& storage, const Settings& settings, bool keep,
                            std::vector<std::string>& left_out);

  [[nodiscard]] const std::string& host_path() const { return host_path_; }
  [[nodiscard]] bool is_copy() const { return is_copy_; }
  [[nodiscard]] bool is_git_folder() const { return name_of(storage_path_) == "git"; }
  [[nodiscard]] const PathSet& hidden() const { return hidden_; }
  [[nodiscard]] FdRef storage() const { return storage_; }
  [[nodiscard]] FdRef staged() const { return staged_; }
  [[nodiscard]] FdRef host() const;

  // Clean-up that `prepare` leaves for a moment when nothing waits on it.
  void tidy() const;

  // True for an overlay that nothing has written to, which takes no comparing.
  [[nodiscard]] bool is_untouched() const;

  [[nodiscard]] Survey look(const RunStart* run) const;
  // Records what the changes are based on, and drops what is no change. No run may be going on.
  void settle(const Survey& survey);
  // Forgets records that a power cut has made unreadable. The changes then count as doubtful.
  void drop_torn_records();
  // Makes `paths`, which are changes in path order, the host's again. A folder that holds other
  // changes stays.
  void revert(const std::vector<std::string>& paths);
  // What that takes beyond what it frees.
  [[nodiscard]] DiskSpace space_to_revert(const std::vector<std::string>& paths) const;
  // Makes `name` in `folder` a storage folder with the same content.
  void clone_into(FdRef folder, const std::string& name) const;
  // Drops all that is staged.
  void clear();

  // The sandbox's version of a regular file, which on an overlay may be the host's.
  [[nodiscard]] std::optional<std::string> read(const std::string& path, size_t limit) const;
  // Replaces such a file, and keeps its time.
  void write(const std::string& path, std::string_view content);

 private:
  StagedTree() = default;

  void hide_more(const PathSet& hidden);
  [[nodiscard]] bool shows_host_at(std::string_view path) const;
  Fd copy_up_folder(std::string_view path);

  std::string storage_path_;
  std::string host_path_;
  bool is_copy_ = false;
  PathSet hidden_;
  Fd storage_;
  Fd staged_;
  mutable Fd host_;
};

// Makes a tree that a workload wrote belong to another host id.
void hand_over(FdRef tree, Owner owner);

}  // namespace cordon
