// The files of a sandbox's checkpoints, by the stamp that each had. A version is stored once,
// whichever checkpoints and hard links have it.
//
// Small files lie one after another in a pack, ID.pack, which ID.keys lists. A large file, or one
// with xattrs, is a file of its own, so that it can be a reflink and keep its holes.
#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "workspace/copy.h"
#include "workspace/tree_reader.h"

namespace cordon::workspace {

struct StampHash {
  size_t operator()(const Stamp& stamp) const {
    return stamp.inode * 0x9e3779b97f4a7c15 + stamp.changed;
  }
};
using StampSet = std::unordered_set<Stamp, StampHash>;

class ContentStore {
 public:
  // The directory is made at the first write.
  explicit ContentStore(std::string path);

  [[nodiscard]] bool has(const Stamp& stamp) const { return places_.contains(stamp); }
  // Returns false if the regular file or symlink at `path` no longer has `stamp`.
  bool add(TreeReader& tree, const std::string& path, const Stamp& stamp);
  // `content` must have the size that `stamp` gives.
  void add_content(const Stamp& stamp, std::string_view content);
  // Lists what has been added, and waits until it is on the disk.
  void commit();

  // As TreeReader::open. Both throw if the store lacks the version.
  [[nodiscard]] Fd open(const Stamp& stamp) const;
  void extract(const Stamp& stamp, FdRef directory, const std::string& name, Owner owner) const;

  // Removes each file and pack that has none of the `needed` versions.
  void sweep(const StampSet& needed);

 private:
  struct Place {
    uint32_t file = 0;  // an index into `files_`
    bool is_packed = false;
    uint64_t offset = 0;
  };

  [[nodiscard]] const Place& place_of(const Stamp& stamp) const;
  [[nodiscard]] std::string read_packed(const Stamp& stamp) const;
  FdRef directory();
  void begin_pack();
  void add_key(const Stamp& stamp, const Place& place);
  void write_pending();

  std::string path_;
  Fd directory_;
  std::vector<std::string> files_;
  std::unordered_map<Stamp, Place, StampHash> places_;
  // The pack that is being written.
  std::string id_;
  uint32_t pack_number_ = 0;
  Fd pack_;
  uint64_t pack_size_ = 0;
  std::string pending_;
  std::string keys_;
  std::vector<std::string> own_files_;
};

}  // namespace cordon::workspace
