// Synchronizes trees between two machines by sending only the differences.
#pragma once

#include <span>
#include <variant>

#include "remote/record_stream.h"
#include "remote/tree_index.h"

namespace cordon::remote {

namespace transfer {

// A batch is a Begin, any number of the next three, and a Finish.
struct Begin {
  uint64_t bytes = 0;
  static auto fields(auto& self) { return std::tie(self.bytes); }
};

// Data for the file that the next Put names.
struct Block {
  uint64_t offset = 0;
  std::string bytes;
  static auto fields(auto& self) { return std::tie(self.offset, self.bytes); }
};

struct Put {
  uint32_t tree = 0;
  std::string path;
  IndexEntry entry;
  bool keeps_content = false;  // only a file's mode or time is new
  static auto fields(auto& self) {
    return std::tie(self.tree, self.path, self.entry, self.keeps_content);
  }
};

struct Remove {
  uint32_t tree = 0;
  std::string path;
  static auto fields(auto& self) { return std::tie(self.tree, self.path); }
};

struct Finish {
  uint64_t left_out = 0;  // paths that are too deep or too long
  static auto fields(auto& self) { return std::tie(self.left_out); }
};

using Step = std::variant<Begin, Block, Put, Remove, Finish>;

}  // namespace transfer

using TransferProgress = std::function<void(uint64_t done, uint64_t total)>;

// `shared` is the index of what both sides hold of each tree, and is updated. A tree whose `top` is
// empty is skipped. Returns how many paths were left out.
size_t send_batch(RecordStream& peer, std::span<const SentTree> trees, std::span<TreeIndex> shared,
                  int64_t steady_since, const TransferProgress& progress = nullptr);

struct ReceivedTree {
  Fd top;                     // empty for one that the peer may not change
  bool keeps_inodes = false;  // overwrite in place, as its files are bind-mounted
};

struct Receiver {
  std::vector<ReceivedTree> trees;
  std::string drafts;  // a temporary directory to create, on the trees' file system
  Owner owner;         // of every file that is written
  // The disk space to leave free. The first batch sets it, so that later ones cannot shrink it.
  mutable std::optional<uint64_t> spare_room;

  // If set, a workload is using the trees. A step on a path that it has changed since the last
  // batch is not carried out, but listed here; the next batch in the other direction then has it.
  std::vector<transfer::Remove>* declined = nullptr;

  // The peer may be hostile: nothing is written outside the trees, no symlink is followed, and no
  // set-id bit or special file is made. No tree changes before the whole batch has arrived.
  size_t receive_batch(RecordStream& peer, std::span<TreeIndex> shared,
                       const TransferProgress& progress = nullptr) const;
};

// Sends a whole index, to a peer whose digest of the tree does not match.
void send_index(RecordStream& peer, const TreeIndex& index);
TreeIndex receive_index(RecordStream& peer);

// Throws unless `path` is relative, normalized and within the limits on length and depth.
void check_sent_path(std::string_view path);

}  // namespace cordon::remote
