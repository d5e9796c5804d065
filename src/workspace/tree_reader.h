// Reads a tree by relative path, never through a link. Paths in order are cheap.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "workspace/stamp.h"

namespace cordon {

class TreeReader {
 public:
  explicit TreeReader(FdRef root) : root_(root) {}

  std::optional<Stat> stat(std::string_view path);
  Stamp stamp(std::string_view path) { return Stamp::of(stat(path)); }

  // Empty if `path` is no folder. Valid until the next call.
  const Fd& folder(std::string_view path);
  std::vector<FolderEntry> list(std::string_view path);

  // A regular file, or for a link a file in memory with its text. Throws for anything else.
  Fd open(std::string_view path);
  // Nothing unless it is a regular file of at most `limit` bytes.
  std::optional<std::string> read(std::string_view path, size_t limit);

 private:
  FdRef root_;
  std::string folder_path_;
  Fd folder_;
};

bool same_bytes(FdRef left, FdRef right);

// A 128-bit hash that tells versions of a file apart. It is not proof against forgery.
std::string fingerprint(FdRef file);
std::string fingerprint_of(std::string_view bytes);

}  // namespace cordon
