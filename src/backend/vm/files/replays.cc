#include "backend/vm/files/replays.h"

#include <unistd.h>

#include "base/text.h"

namespace cordon::backend::vm {
namespace {

using Kind = protocol::vm::Replay::Kind;

constexpr size_t kMaxReplays = 1024;
constexpr int64_t kCoarseClockLag = 20'000'000;

}  // namespace

// The kernel need not have seen a file to watch its directory, so a file's age tells if it is new.
Replays::Change Replays::classify(Node& parent, const std::string& name, bool is_last) {
  Node::Directory& directory = *parent.directory;
  const std::optional<Status> status = try_status(nodes_.open(parent), name);
  if (!status && errno != ENOENT) refuse(errno);
  const bool was_directory = directory.removed_directories.erase(name) > 0 || !is_last;
  if (!status)
    return {Kind::deleted, mode_t{was_directory ? 0U + S_IFDIR : S_IFREG}, parent.id, name};
  const int64_t born =
      nanoseconds_of(status->stx_btime.tv_sec != 0 ? status->stx_btime : status->stx_ctime);
  const bool is_new =
      !directory.children.contains(name) && born >= directory.known_since - kCoarseClockLag;
  const Kind otherwise = is_last ? Kind::modified : Kind::unseen;
  return {is_new ? Kind::created : otherwise, status->stx_mode & mode_t{S_IFMT}, parent.id, name};
}

void Replays::begin(uint32_t thread, protocol::vm::Replay& replay) {
  if (by_thread_.size() >= kMaxReplays && !by_thread_.contains(thread)) refuse(ENOMEM);
  replay.path.back() = '\0';
  const std::string_view path = replay.path.data();
  Change change;
  Node* parent = &nodes_.at(FUSE_ROOT_ID);
  for (const std::string_view part : split(path, '/')) {
    if (part == "." || part == "..") refuse(EINVAL);
    replay.length = part.data() + part.size() - path.data();
    const bool is_last = replay.length == path.size();
    const auto known = parent->directory->children.find(std::string(part));
    if (is_last || known == parent->directory->children.end() || !known->second->directory) {
      change = classify(*parent, std::string(part), is_last);
      break;
    }
    parent = known->second;
  }
  replay.kind = change.kind;
  replay.type = change.type;
  by_thread_[thread] = std::move(change);
}

std::optional<std::string> Replays::answer(Request request) {
  const fuse_in_header& header = request.header();
  const auto found = by_thread_.find(header.pid);
  if (found == by_thread_.end()) return std::nullopt;
  const Change& change = found->second;
  switch (header.opcode) {
    case FUSE_LOOKUP: {
      if (header.nodeid != change.parent || request.take_name() != change.name) return std::nullopt;
      if (nodes_.directory_at(change.parent).directory->children.contains(change.name))
        return std::nullopt;
      if (change.kind == Kind::created) refuse(ENOENT);
      if (change.kind != Kind::deleted) return std::nullopt;
      const Status status{.stx_nlink = 1,
                          .stx_uid = header.uid,
                          .stx_gid = header.gid,
                          .stx_mode = static_cast<uint16_t>(change.type | S_IRWXU)};
      return entries_.entry(nodes_.found_unnamed(status), status);
    }
    case FUSE_MKNOD:
    case FUSE_MKDIR:
    case FUSE_SYMLINK: {
      Node& parent = nodes_.directory_at(change.parent);
      return entries_.entry(parent, change.name, status_of(nodes_.open(parent), change.name));
    }
    case FUSE_UNLINK:
    case FUSE_RMDIR:
      // The name is in use again, and the kernel must go on knowing that file.
      if (nodes_.directory_at(change.parent).directory->children.contains(change.name))
        refuse(EBUSY);
      return "";
    case FUSE_OPEN: return std::string(bytes_of(fuse_open_out{.open_flags = FOPEN_KEEP_CACHE}));
    case FUSE_SETATTR: {
      Node& node = nodes_.at(header.nodeid);
      const Status status = status_of(nodes_.open(node));
      nodes_.observe(node, status);
      return entries_.attributes(status);
    }
    default: return std::nullopt;
  }
}

}  // namespace cordon::backend::vm
