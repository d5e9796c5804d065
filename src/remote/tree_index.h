// An index of a tree's contents, detailed enough to find what differs from a remote copy.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <tuple>

#include "base/path.h"
#include "sys/files.h"

namespace cordon::remote {

// Leaves room in PATH_MAX for the path of the tree's root.
inline constexpr size_t kMaxSentPath = 3000;

struct IndexEntry {
  uint32_t mode = 0;
  uint64_t size = 0;
  int64_t modified = 0;  // a regular file's mtime, in ns
  std::string content;   // a file's fingerprint, or a symlink's target

  // The inode number and ctime at which the file had `content`. These are not sent.
  uint64_t inode = 0;
  int64_t changed = 0;

  static auto fields(auto& self) {
    return std::tie(self.mode, self.size, self.modified, self.content);
  }
  bool operator==(const IndexEntry& other) const { return fields(*this) == fields(other); }
};

// Keyed by relative path; the tree's root is "".
using TreeIndex = std::map<std::string, IndexEntry, PathOrder>;

std::string digest_of(const TreeIndex& index);
void erase_beneath(TreeIndex& index, const std::string& path);

enum class Admission { whole, empty, none };

struct SentTree {
  Fd top;
  // Whether an unreadable entry may be chmodded briefly. If not, it stays as in the earlier index.
  bool may_chmod = false;
  std::function<Admission(const std::string& path, const Stat& status)> admit;

  // Returns an empty Fd if `path` is no longer a regular file, or cannot be read.
  [[nodiscard]] Fd open(const std::string& path) const;
};

struct Scan {
  TreeIndex index;  // a file that is new or has another size has no fingerprint yet
  size_t left_out = 0;
};

// Reuses a fingerprint from `earlier` if the file's inode, size and ctime are unchanged and that
// ctime is before `steady_since`.
Scan scan_tree(const SentTree& tree, const TreeIndex& earlier, int64_t steady_since,
               bool fingerprints_all = false);

// `read_blocks` passes each block that is not all zeros to `take`, and returns the file's
// fingerprint.
using BlockReader = std::function<void(uint64_t offset, std::string_view bytes)>;
std::string read_blocks(FdRef file, uint64_t size, const BlockReader& take = nullptr);

}  // namespace cordon::remote
