// Reads a tree by relative path without following symlinks. The last directory is cached, so access
// in path order is cheap.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "workspace/stamp.h"

namespace cordon::workspace {

class TreeReader {
 public:
  explicit TreeReader(FdRef root) : root_(root) {}
  // A path for which `is_below` is true is read from the first of the layers that has it.
  TreeReader(FdRef root, const std::vector<FdRef>& lower,
             std::function<bool(std::string_view path)> is_below);

  [[nodiscard]] FdRef root() const { return root_; }
  // The reader of the one layer that provides `path`.
  TreeReader& layer_of(std::string_view path);

  std::optional<Stat> stat(std::string_view path);
  Stamp stamp(std::string_view path) { return Stamp::of(stat(path)); }

  // Returns an empty Fd if `path` is not a directory. The reference is valid until the next call.
  const Fd& directory(std::string_view path);
  std::vector<DirectoryEntry> list(std::string_view path);

  // Opens a regular file. For a symlink, returns a memfd that contains its target. Throws for other
  // types.
  Fd open(std::string_view path);
  // Returns nullopt unless `path` is a regular file of at most `limit` bytes.
  std::optional<std::string> read(std::string_view path, size_t limit);

 private:
  std::optional<Stat> stat_here(std::string_view path);

  FdRef root_;
  std::string directory_path_;
  Fd directory_;
  std::vector<TreeReader> lower_;
  std::function<bool(std::string_view path)> is_below_;
};

bool same_bytes(FdRef left, FdRef right);

// A 128-bit non-cryptographic hash, for telling versions of a file apart.
std::string fingerprint(FdRef file);
std::string fingerprint_of(std::string_view bytes);

}  // namespace cordon::workspace
