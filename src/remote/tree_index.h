// What a tree holds, closely enough to tell what differs from the tree on another machine.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <tuple>

#include "sys/files.h"
#include "base/path.h"

namespace cordon {

// With the path of the tree's top, it still fits in PATH_MAX.
inline constexpr size_t kLongestSentPath = 3000;

struct IndexEntry {
  uint32_t mode = 0;
  uint64_t size = 0;
  int64_t modified = 0;  // of a regular file
  std::string content;   // its fingerprint, or a link's text

  // These stay on one machine: the file had that content when it had these.
  uint64_t inode = 0;
  int64_t changed = 0;

  static auto fields(auto& self) {
    return std::tie(self.mode, self.size, self.modified, self.content);
  }
  bool operator==(const IndexEntry& other) const { return fields(*this) == fields(other); }
};

// By relative path; the top is "".
using TreeIndex = std::map<std::string, IndexEntry, PathOrder>;

std::string digest_of(const TreeIndex& index);
void erase_beneath(TreeIndex& index, const std::string& path);

enum class Admission { whole, empty, none };

struct SentTree {
  Fd top;
  // May raise a mode for a moment. Else what cannot be read stays as the earlier index has it.
  bool may_unlock = false;
  std::function<Admission(const std::string& path, const Stat& status)> admit;

  // Empty if it is no regular file now, or cannot be read.
  [[nodiscard]] Fd open(const std::string& path) const;
};

struct Scan {
  TreeIndex index;  // a file that is new or has another size has no fingerprint yet
  size_t left_out = 0;
};

// Reads no file again that has not changed since `earlier` and since the time `steady_since`.
Scan scan_tree(const SentTree& tree, const TreeIndex& earlier, int64_t steady_since,
               bool fingerprints_all = false);

// Passes on the blocks of a file that are not all zeros, and returns its fingerprint.
using BlockReader = std::function<void(uint64_t offset, std::string_view bytes)>;
std::string read_blocks(FdRef file, uint64_t size, const BlockReader& take = nullptr);

}  // namespace cordon
