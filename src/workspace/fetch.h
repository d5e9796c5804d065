// Copies the host's files for a private tree, with several threads, and screens them on the way.
#pragma once

#include <functional>
#include <map>

#include "workspace/arrival.h"
#include "workspace/screen.h"
#include "workspace/tree_writer.h"

namespace cordon::workspace {

// Recognises a hidden file or directory that the host has moved or linked to another path.
class HiddenInodes {
 public:
  explicit HiddenInodes(const StagedTree& tree);
  [[nodiscard]] bool has(const std::string& path, uint64_t inode) const;
  // 0 on a file system that has no birth times.
  [[nodiscard]] uint64_t birth_time_of(const std::string& path) const;

 private:
  FdRef host_;
  std::map<uint64_t, uint64_t> birth_times_;
};

using CopyProgress = std::function<void(uint64_t bytes_done, uint64_t bytes)>;

struct FetchRequest {
  const StagedTree& tree;
  const Screen& screen;
  const HiddenInodes& hidden;
  // Without it, the tree is new, has its directories already, and gets the files directly.
  FdRef drafts = -1;
  CopyProgress progress;
};

// For each file or symlink whose action is `copy`, makes a draft and fills in `after`. The action
// becomes `omit` for a secret or unreadable file, `note` if the tree has that content already, and
// `wait` if the host has just replaced the file by something else.
void fetch_files(const FetchRequest& request, Arrivals& arrivals);

// Reads each file that is to be shared and may be a private key, and omits it if it is one.
void screen_shared_files(const StagedTree& tree, const Screen& screen, Arrivals& arrivals);

}  // namespace cordon::workspace
