// What the VM's kernel knows of the host's files: a node for each inode that it has cached.
//
// A node is found by its path, so that the server needs no descriptor for it, and a directory stays
// the same when it is rebuilt for a rename. A node that loses its last name keeps a descriptor.
#pragma once

#include <sys/stat.h>

#include <compare>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "backend/vm/files/wire.h"
#include "sys/files.h"

namespace cordon::backend::vm {

using Status = struct statx;

// Follows no symlink. An empty name stands for `directory` itself, which may be any descriptor.
std::optional<Status> try_status(FdRef directory, const std::string& name = "");
Status status_of(FdRef directory, const std::string& name = "");

int64_t nanoseconds_of(const statx_timestamp& time);

// The time of birth tells a file from an earlier one with the same inode number.
struct Identity {
  uint64_t mount = 0;
  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t born = 0;

  static Identity of(const Status& status);
  auto operator<=>(const Identity&) const = default;
};

struct Node {
  struct Name {
    Node* parent;
    std::string text;
    bool operator==(const Name&) const = default;
  };
  struct Directory {
    std::map<std::string, Node*> children;
    std::set<std::string> missing;              // the kernel has cached that these do not exist
    std::set<std::string> removed_directories;  // by the host, and not yet replayed
    std::optional<int64_t> listed;              // its ctime, when the kernel cached a listing
    int64_t known_since = 0;
    size_t single_lookups = 0;
  };

  uint64_t id = 0;
  uint64_t lookups = 0;
  Identity identity;
  // These three are as last seen. Any other change of the file changes its ctime too.
  int64_t changed = 0;
  uint64_t size = 0;
  mode_t mode = 0;
  bool is_stale = false;    // the host has changed it, and the kernel may have its old content
  bool is_retried = false;  // the kernel tries an open only twice
  std::vector<Name> names;
  std::vector<int> open_files;
  Fd held;
  std::unique_ptr<Directory> directory;
};

class Nodes {
 public:
  Nodes(Fd root, Caching caching);

  // Throws ESTALE for an unknown id, and the second ENOTDIR for a file.
  Node& at(uint64_t id);
  Node& directory_at(uint64_t id);

  // Opens the node by its name if it has one, with O_PATH. If the host has removed or replaced it,
  // throws ESTALE, at which the kernel looks the path up again.
  Fd open_by_name(Node& node);
  // The same, but prefers a file that is open.
  Fd open(Node& node);
  // For a read without a handle. The descriptor is valid until the next call.
  FdRef open_for_reading(Node& node);

  // Records that `name` is the file `status`, and counts one lookup.
  Node& found(Node& parent, const std::string& name, const Status& status);
  // Records that there is no `name`. Returns whether the kernel may cache that.
  bool found_missing(Node& parent, const std::string& name);
  // For an O_TMPFILE, and for what stands for a deleted file in a replay.
  Node& found_unnamed(const Status& status);
  void forget(uint64_t id, uint64_t count);
  void release_if_unused(Node& node);

  // Takes in a file's status: the first as it was found, and the second after the VM's own change.
  void observe(Node& node, const Status& status);
  void accept(Node& node, const Status& status);

  // For the VM's own changes. `held` is the file that had the name, opened before the change.
  void linked(Node& node, const Node::Name& name, const Status& status);
  void removed(Node& parent, const std::string& name, Fd held);
  void renamed(const Node::Name& from, const Node::Name& to, bool is_exchange, Fd held);

  // The owner that the VM sees. One that the host cannot store lasts as long as the server.
  [[nodiscard]] Owner owner_of(const Status& status) const;
  void set_owner(FdRef file, Owner owner);
  void forget_owner(const Status& status) { owners_.erase(Identity::of(status)); }

  // Compares every node with the host's files, and revokes what differs.
  void revalidate();
  void revoke_inode(Node& node);
  void prefetch(const Node& directory);
  // The notifications for the kernel since the last call.
  std::string take_notifications() { return std::exchange(notifications_, {}); }

 private:
  Node& add(const Status& status);
  Node* find_elsewhere(const Node& parent, const Status& status);
  bool is_still(Node& node, const Status& status);
  void set_identity(Node& node, const Identity& identity);
  void attach(Node& node, const Node::Name& name);
  Node* detach(const Node::Name& name);
  void lose(const Node::Name& name, bool tells_kernel);
  [[nodiscard]] Fd try_open_path(const Node& node) const;
  void revalidate_directory(Node& node, bool drops_missing);

  Fd root_;
  Caching caching_;
  std::unordered_map<uint64_t, Node> nodes_;
  std::map<Identity, Node*> by_identity_;
  std::map<Identity, Owner> owners_;
  uint64_t next_id_ = FUSE_ROOT_ID;
  size_t missing_count_ = 0;
  size_t held_count_ = 0;
  size_t max_held_ = raise_descriptor_limit() / 4;
  Fd unheld_;
  std::string notifications_;
};

}  // namespace cordon::backend::vm
