#include "backend/vm/files/nodes.h"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <ranges>

#include "base/wall_clock.h"

namespace cordon::backend::vm {
namespace {

// These bound the memory that a hostile kernel can make the server spend.
constexpr size_t kMaxNodes = 4'000'000;
constexpr size_t kMaxMissing = 50'000;

// Keeps a dentry in place, so that a process which has just entered it is not cut off. A kernel
// before 6.2 may ignore the flag.
constexpr uint32_t kExpireOnly = 1;

bool means_gone(int error) { return error == ENOENT || error == ENOTDIR || error == ELOOP; }

std::optional<std::string> path_to(const Node& node) {
  std::vector<std::string_view> parts;
  for (const Node* each = &node; each->id != FUSE_ROOT_ID; each = each->names.back().parent) {
    if (each->names.empty()) return std::nullopt;
    parts.push_back(each->names.back().text);
  }
  std::string path;
  for (const std::string_view part : parts | std::views::reverse)
    path.append(path.empty() ? "" : "/").append(part);
  return path;
}

template <typename Fields>
std::string notification_about(const std::string& name, int code, const Fields& fields) {
  return message_of(0, code, std::string(bytes_of(fields)).append(name.c_str(), name.size() + 1));
}

}  // namespace

std::optional<Status> try_status(FdRef directory, const std::string& name) {
  Status status{};
  if (statx(directory.get(), name.c_str(), AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW,
            STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID, &status) < 0)
    return std::nullopt;
  if ((status.stx_mask & STATX_BTIME) == 0) status.stx_btime = {};
  return status;
}

Status status_of(FdRef directory, const std::string& name) {
  const std::optional<Status> status = try_status(directory, name);
  if (!status) refuse(errno);
  return *status;
}

int64_t nanoseconds_of(const statx_timestamp& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

Identity Identity::of(const Status& status) {
  return {status.stx_mnt_id, makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino,
          nanoseconds_of(status.stx_btime)};
}

Nodes::Nodes(Fd root, Caching caching) : root_(std::move(root)), caching_(caching) {
  add(status_of(root_)).lookups = 1;
}

Node& Nodes::at(uint64_t id) {
  const auto found = nodes_.find(id);
  if (found == nodes_.end()) refuse(ESTALE);
  return found->second;
}

Node& Nodes::directory_at(uint64_t id) {
  Node& node = at(id);
  if (!node.directory) refuse(ENOTDIR);
  return node;
}

Fd Nodes::try_open_path(const Node& node) const {
  const std::optional<std::string> path = path_to(node);
  errno = ENOENT;
  return path ? try_open_beneath(root_, *path, O_PATH | O_NOFOLLOW) : Fd();
}

Fd Nodes::open_by_name(Node& node) {
  if (node.names.empty() && node.id != FUSE_ROOT_ID) {
    if (node.open_files.empty() && !node.held) refuse(ESTALE);
    return duplicate(node.open_files.empty() ? node.held.get() : node.open_files.front());
  }
  Fd file = try_open_path(node);
  if (!file && !means_gone(errno)) refuse(errno);
  if (file && is_still(node, status_of(file))) return file;
  if (!node.names.empty()) lose(Node::Name(node.names.back()), true);
  refuse(ESTALE);
}

Fd Nodes::open(Node& node) {
  return node.open_files.empty() ? open_by_name(node) : duplicate(node.open_files.front());
}

// Holding the file keeps a running program whole when the host upgrades it.
FdRef Nodes::open_for_reading(Node& node) {
  if (!S_ISREG(node.mode)) refuse(EINVAL);
  if (node.held) return node.held;
  const Fd file = open_by_name(node);
  const bool holds = held_count_ < max_held_;
  Fd& kept = holds ? node.held : unheld_;
  kept = open_file(kCurrentDirectory, path_of(file), O_RDONLY);
  held_count_ += holds ? 1 : 0;
  return kept;
}

// On an overlay, a copy-up changes a file's identity. So another file of the same name counts as a
// change of the old one, unless the VM can tell the two apart.
bool Nodes::is_still(Node& node, const Status& status) {
  if ((node.mode & S_IFMT) != (status.stx_mode & S_IFMT)) return false;
  const Identity identity = Identity::of(status);
  if (identity == node.identity) return true;
  if (!node.open_files.empty()) {
    if (Identity::of(status_of(node.open_files.front())) != identity) return false;
  } else if (!node.directory && (caching_ == Caching::read_only || node.names.size() > 1 ||
                                 status.stx_nlink > 1 || S_ISLNK(node.mode))) {
    return false;
  }
  set_identity(node, identity);
  node.is_stale = true;
  return true;
}

void Nodes::set_identity(Node& node, const Identity& identity) {
  const auto old = by_identity_.find(node.identity);
  if (old != by_identity_.end() && old->second == &node) by_identity_.erase(old);
  node.identity = identity;
  if (identity != Identity()) by_identity_[identity] = &node;
}

Node& Nodes::add(const Status& status) {
  if (nodes_.size() >= kMaxNodes) refuse(ENOMEM);
  Node& node = nodes_[next_id_];
  node.id = next_id_++;
  accept(node, status);
  if (S_ISDIR(node.mode)) {
    node.directory = std::make_unique<Node::Directory>();
    node.directory->known_since = wall_clock_now();
  }
  return node;
}

// Finds the node of another hard link, or of a file that the host has moved.
Node* Nodes::find_elsewhere(const Node& parent, const Status& status) {
  const auto found = by_identity_.find(Identity::of(status));
  if (found == by_identity_.end()) return nullptr;
  Node& node = *found->second;
  if ((node.mode & S_IFMT) != (status.stx_mode & S_IFMT) || node.id == FUSE_ROOT_ID) return nullptr;
  // A write to a hard link in an overlay's lower layer changes the file only under that name.
  struct statfs filesystem {};
  if (!node.directory && caching_ != Caching::read_only &&
      fstatfs(try_open_path(parent).get(), &filesystem) == 0 &&
      filesystem.f_type == OVERLAYFS_SUPER_MAGIC)
    return nullptr;
  // Without a time of birth, the inode number may be one that has been reused.
  if (node.identity.born == 0 && node.open_files.empty() &&
      (node.directory || status.stx_nlink == 1))
    return nullptr;
  for (const Node* above = &parent; node.directory && !above->names.empty();
       above = above->names.back().parent) {
    if (above == &node || above->names.back().parent == &node) return nullptr;
  }
  return &node == &parent ? nullptr : &node;
}

Node& Nodes::found(Node& parent, const std::string& name, const Status& status) {
  const auto known = parent.directory->children.find(name);
  Node* node = known == parent.directory->children.end() ? nullptr : known->second;
  if (node != nullptr && !is_still(*node, status)) {
    lose({&parent, name}, false);
    node = nullptr;
  }
  if (node == nullptr) {
    node = find_elsewhere(parent, status);
    if (node == nullptr) node = &add(status);
    if (node->directory && !node->names.empty()) detach(Node::Name(node->names.back()));
    attach(*node, {&parent, name});
  }
  observe(*node, status);
  ++node->lookups;
  return *node;
}

bool Nodes::found_missing(Node& parent, const std::string& name) {
  if (parent.directory->children.contains(name)) lose({&parent, name}, false);
  if (caching_ == Caching::none || missing_count_ >= kMaxMissing) return false;
  missing_count_ += parent.directory->missing.insert(name).second ? 1 : 0;
  return true;
}

Node& Nodes::found_unnamed(const Status& status) {
  Node& node = add(status);
  node.lookups = 1;
  return node;
}

void Nodes::attach(Node& node, const Node::Name& name) {
  Node::Directory& directory = *name.parent->directory;
  directory.children[name.text] = &node;
  directory.removed_directories.erase(name.text);
  missing_count_ -= directory.missing.erase(name.text);
  node.names.push_back(name);
}

Node* Nodes::detach(const Node::Name& name) {
  const auto entry = name.parent->directory->children.extract(name.text);
  if (!entry) return nullptr;
  std::erase(entry.mapped()->names, name);
  return entry.mapped();
}

// The host has removed or replaced what had this name.
void Nodes::lose(const Node::Name& name, bool tells_kernel) {
  Node& node = *detach(name);
  if (node.directory && caching_ == Caching::exclusive)
    name.parent->directory->removed_directories.insert(name.text);
  // The kernel takes a deleted inode for dead, so it must not be found under another name.
  if (node.names.empty()) set_identity(node, {});
  if (!tells_kernel) return;
  const auto length = static_cast<uint32_t>(name.text.size());
  notifications_ +=
      node.names.empty()
          ? notification_about(name.text, FUSE_NOTIFY_DELETE,
                               fuse_notify_delete_out{name.parent->id, node.id, length, 0})
          : notification_about(name.text, FUSE_NOTIFY_INVAL_ENTRY,
                               fuse_notify_inval_entry_out{name.parent->id, length, 0});
}

void Nodes::forget(uint64_t id, uint64_t count) {
  const auto found = nodes_.find(id);
  if (found == nodes_.end()) return;
  found->second.lookups -= std::min(count, found->second.lookups);
  release_if_unused(found->second);
}

// A directory stays for as long as the path of another node leads through it.
void Nodes::release_if_unused(Node& node) {
  for (std::vector<uint64_t> ids = {node.id}; !ids.empty();) {
    const auto found = nodes_.find(ids.back());
    ids.pop_back();
    if (found == nodes_.end()) continue;
    Node& each = found->second;
    if (each.id == FUSE_ROOT_ID || each.lookups > 0 || !each.open_files.empty() ||
        (each.directory && !each.directory->children.empty()))
      continue;
    for (const Node::Name& name : each.names) {
      name.parent->directory->children.erase(name.text);
      ids.push_back(name.parent->id);
    }
    if (each.directory) missing_count_ -= each.directory->missing.size();
    if (each.held && caching_ == Caching::read_only) --held_count_;
    set_identity(each, {});
    nodes_.erase(found);
  }
}

void Nodes::observe(Node& node, const Status& status) {
  if (node.changed != nanoseconds_of(status.stx_ctime) || node.size != status.stx_size)
    node.is_stale = !node.directory;
  node.changed = nanoseconds_of(status.stx_ctime);
  node.size = status.stx_size;
  node.mode = status.stx_mode;
}

void Nodes::accept(Node& node, const Status& status) {
  const bool was_stale = node.is_stale;
  observe(node, status);
  node.is_stale = was_stale;
  const Identity identity = Identity::of(status);
  const bool is_lost = node.identity == Identity() && node.lookups > 0;
  if (identity != node.identity && !is_lost) set_identity(node, identity);
}

void Nodes::linked(Node& node, const Node::Name& name, const Status& status) {
  if (name.parent->directory->children.contains(name.text)) lose(name, false);
  attach(node, name);
  accept(node, status);
}

void Nodes::removed(Node& parent, const std::string& name, Fd held) {
  Node* node = detach({&parent, name});
  if (node == nullptr) return;
  const std::optional<Status> status = held ? try_status(held) : std::nullopt;
  if (status && Identity::of(*status) == node->identity) accept(*node, *status);
  if (node->names.empty() && caching_ != Caching::read_only) node->held = std::move(held);
}

void Nodes::renamed(const Node::Name& from, const Node::Name& to, bool is_exchange, Fd held) {
  Node* moved = detach(from);
  Node* other = is_exchange ? detach(to) : nullptr;
  if (!is_exchange) removed(*to.parent, to.text, std::move(held));
  for (const auto& [node, name] : {std::pair(moved, &to), {other, &from}}) {
    if (node == nullptr) continue;
    attach(*node, *name);
    const std::optional<Status> status = try_status(try_open_path(*node));
    if (status && (status->stx_mode & S_IFMT) == (node->mode & S_IFMT)) accept(*node, *status);
  }
}

Owner Nodes::owner_of(const Status& status) const {
  const auto found = owners_.empty() ? owners_.end() : owners_.find(Identity::of(status));
  return found == owners_.end() ? Owner{status.stx_uid, status.stx_gid} : found->second;
}

// For an id that the jail does not map, chown fails with EINVAL, or its filter fakes success.
void Nodes::set_owner(FdRef file, Owner owner) {
  if (fchownat(file.get(), "", owner.uid, owner.gid, AT_EMPTY_PATH) < 0 && errno != EINVAL &&
      errno != EPERM)
    refuse(errno);
  const Status status = status_of(file);
  if (Owner{status.stx_uid, status.stx_gid} == owner) return forget_owner(status);
  // This clears the set-id bits, fails on another's file, and settles the identity on an overlay.
  check(fchownat(file.get(), "", geteuid(), getegid(), AT_EMPTY_PATH), "change an owner");
  if (owners_.size() >= kMaxNodes) refuse(ENOMEM);
  owners_[Identity::of(status_of(file))] = owner;
}

void Nodes::revoke_inode(Node& node) {
  node.is_stale = false;
  notifications_ +=
      message_of(0, FUSE_NOTIFY_INVAL_INODE, bytes_of(fuse_notify_inval_inode_out{node.id, 0, 0}));
}

void Nodes::prefetch(const Node& directory) {
  const std::optional<std::string> path = path_to(directory);
  if (path && path->size() < PATH_MAX) notifications_ += message_of(0, kPrefetch, *path);
}

void Nodes::revalidate_directory(Node& node, bool drops_missing) {
  const Fd place = try_open_path(node);
  const std::optional<Status> own = place ? try_status(place) : std::nullopt;
  if (!own || !S_ISDIR(own->stx_mode)) return;
  Node::Directory& directory = *node.directory;
  if (directory.listed && *directory.listed != nanoseconds_of(own->stx_ctime)) {
    directory.listed.reset();
    revoke_inode(node);
  }
  for (auto next = directory.children.begin(); next != directory.children.end();) {
    const auto& [name, child] = *next++;
    const std::optional<Status> status = try_status(place, name);
    if (!status && !means_gone(errno)) continue;
    if (!status || !is_still(*child, *status)) {
      lose({&node, name}, true);
    } else if (child->is_stale || child->changed != nanoseconds_of(status->stx_ctime) ||
               child->size != status->stx_size) {
      observe(*child, *status);
      revoke_inode(*child);
    }
  }
  missing_count_ -= std::erase_if(directory.missing, [&](const std::string& name) {
    if (!drops_missing && !try_status(place, name)) return false;
    notifications_ += notification_about(
        name, FUSE_NOTIFY_INVAL_ENTRY,
        fuse_notify_inval_entry_out{node.id, static_cast<uint32_t>(name.size()), kExpireOnly});
    return true;
  });
}

void Nodes::revalidate() {
  const bool drops_missing = missing_count_ >= kMaxMissing;
  for (auto& [id, node] : nodes_) {
    if (node.directory) revalidate_directory(node, drops_missing);
  }
}

}  // namespace cordon::backend::vm
