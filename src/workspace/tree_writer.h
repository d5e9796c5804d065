// Changes a private tree's files. While the sandbox runs, each step gives way to what the workload
// does to the same path at the same moment, and then returns false.
#pragma once

#include <optional>
#include <string>

#include "workspace/staged_tree.h"
#include "workspace/upper_layer.h"

namespace cordon::workspace {

class TreeWriter {
 public:
  explicit TreeWriter(const StagedTree& tree);
  TreeWriter(const TreeWriter&) = delete;
  TreeWriter& operator=(const TreeWriter&) = delete;
  ~TreeWriter();

  // A directory outside the tree, in which new files are made.
  FdRef drafts();

  // In these methods, `entry` is the manifest's, and says what the tree must have at `path`.

  // Moves a draft into the tree. Returns its stamp there.
  std::optional<Stamp> put(const std::string& path, const std::string& draft,
                           const ManifestEntry& entry);
  // The same for a regular file or a symlink, as `mode` says, that is made from `text`.
  std::optional<Stamp> put_text(const std::string& path, std::string_view text, mode_t mode,
                                const ManifestEntry& entry, timespec modified = {0, UTIME_OMIT});
  // Replaces the content of a file that the workload is not using, and keeps its mode and mtime.
  void rewrite(const std::string& path, std::string_view content);
  // Removes a file, or an empty directory.
  bool remove(const std::string& path, const ManifestEntry& entry);
  // Succeeds if the directory is there. A new one has at least the mode 0700.
  bool make_directory(const std::string& path, mode_t mode);
  void set_directory_mode(const std::string& path, mode_t mode);

  // Keeps a lower layer's entry from showing where the tree has nothing of its own.
  void cover(const std::string& path);
  // Removes whatever the sandbox's own files have at `path`, so that a lower layer's entry shows.
  // Does nothing while the sandbox runs.
  void uncover(const std::string& path);
  // Opens a directory of the sandbox's own files, and makes it first if only a lower layer has it.
  Fd own_directory(std::string_view path);

  // Whether a step has given way because the workload has the file open for writing.
  [[nodiscard]] bool has_met_writer() const { return has_met_writer_; }
  // Whether one has given way to a change that the manifest lacks, which may be a mere touch.
  [[nodiscard]] bool has_lost_race() const { return has_lost_race_; }

 private:
  [[nodiscard]] bool has_overlay() const { return overlay_.get() >= 0; }
  WritableDirectory parent_for(const std::string& path);
  [[nodiscard]] std::optional<Stat> own_status(const std::string& path) const;
  std::optional<Fd> claim(FdRef directory, const std::string& path, const ManifestEntry& entry);
  bool replace(FdRef directory, const std::string& name, const std::string& draft,
               const ManifestEntry& entry, const Fd& lease);
  bool is_undisturbed(const std::string& draft, const ManifestEntry& entry, const Fd& lease);

  const StagedTree& tree_;
  bool is_live_;
  FdRef overlay_;
  bool takes_leases_;
  Owner owner_;
  Fd drafts_;
  bool has_met_writer_ = false;
  bool has_lost_race_ = false;
};

}  // namespace cordon::workspace
