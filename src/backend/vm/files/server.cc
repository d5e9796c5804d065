#include "backend/vm/files/server.h"

#include <sys/statvfs.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "base/text.h"

namespace cordon::backend::vm {
namespace {

constexpr uint32_t kTmpfile = 51;  // FUSE_TMPFILE, since Linux 6.1
// Other requests wait for a copy.
constexpr uint64_t kMaxCopy = 64 << 20;

template <typename Result>
Result or_refuse(Result result) {
  if (result < 0) refuse(errno);
  return result;
}

timespec time_from(const fuse_setattr_in& request, bool is_access) {
  if ((request.valid & (is_access ? FATTR_ATIME_NOW : FATTR_MTIME_NOW)) != 0) return {0, UTIME_NOW};
  if ((request.valid & (is_access ? FATTR_ATIME : FATTR_MTIME)) == 0) return {0, UTIME_OMIT};
  return is_access ? timespec{static_cast<time_t>(request.atime), request.atimensec}
                   : timespec{static_cast<time_t>(request.mtime), request.mtimensec};
}

// Git looks at each file in turn. A listing pays once about one entry in ten is wanted, and a
// directory has roughly 32 bytes for each.
bool is_worth_listing(Node& parent, const std::string& name) {
  Node::Directory& directory = *parent.directory;
  return !directory.listed && !directory.children.contains(name) &&
         ++directory.single_lookups == 2 + parent.size / 4097 * 12;
}

std::string describe_space(FdRef file) {
  struct statvfs space {};
  or_refuse(fstatvfs(file.get(), &space));
  return std::string(bytes_of(fuse_kstatfs{
      space.f_blocks, space.f_bfree, space.f_bavail, space.f_files, space.f_ffree,
      static_cast<uint32_t>(space.f_bsize), NAME_MAX, static_cast<uint32_t>(space.f_frsize)}));
}

}  // namespace

std::string Server::handle(std::string_view bytes) {
  Request request(bytes);
  const fuse_in_header& header = request.header();
  const bool has_reply = header.opcode != FUSE_FORGET && header.opcode != FUSE_BATCH_FORGET &&
                         header.opcode != FUSE_RELEASE;
  std::string reply;
  try {
    if (has_reply) {
      const std::optional<std::string> replayed = replays_.answer(request);
      reply = message_of(header.unique, 0, replayed ? *replayed : dispatch(request));
    } else {
      drop(request);
    }
  } catch (const Error& error) {
    // The caller has its own limit on descriptors, which is not what it has run into.
    const int code = error.code() == EMFILE ? ENFILE : error.code();
    if (has_reply) reply = message_of(header.unique, code == 0 ? -EIO : -code);
  }
  std::string notifications = nodes_.take_notifications();
  if (notifications.empty() && header.opcode != FUSE_IOCTL) return reply;
  return notifications +
         (header.opcode == FUSE_IOCTL ? message_of(0, kOrderedReply, reply) : reply);
}

std::string Server::revalidate() {
  nodes_.revalidate();
  return nodes_.take_notifications();
}

// ENOSYS makes the kernel stop asking, and do without: it then keeps locks by itself, for example.
std::string Server::dispatch(Request& request) {
  const uint64_t id = request.header().nodeid;
  switch (const uint32_t opcode = request.header().opcode) {
    case FUSE_LOOKUP: return look_up(request);
    case FUSE_GETATTR: return get_attributes(nodes_.at(id));
    case FUSE_SETATTR: return set_attributes(request);
    case FUSE_READLINK: return read_link(nodes_.open(nodes_.at(id)), "");
    case FUSE_SYMLINK:
    case FUSE_MKNOD:
    case FUSE_MKDIR: return make_entry(request);
    case FUSE_LINK: return link(request);
    case FUSE_OPEN: return open(request);
    case FUSE_CREATE:
    case kTmpfile: return create(request, opcode == FUSE_CREATE);
    case FUSE_READ: return read(request);
    case FUSE_WRITE: return write(request);
    case FUSE_FALLOCATE:
    case FUSE_LSEEK:
    case FUSE_COPY_FILE_RANGE: return change_file(request);
    case FUSE_READDIR:
    case FUSE_READDIRPLUS:
      return entries_.listing(nodes_.directory_at(id), request.take<fuse_read_in>(),
                              opcode == FUSE_READDIRPLUS);
    case FUSE_STATFS: return describe_space(nodes_.open(nodes_.at(id)));
    case FUSE_GETXATTR:
    case FUSE_LISTXATTR: return get_extended(request, opcode == FUSE_LISTXATTR);
    case FUSE_IOCTL: return control(request);
    case FUSE_OPENDIR:
      if (caching_ != Caching::none) refuse(ENOSYS);
      return std::string(bytes_of(fuse_open_out{}));
    case FUSE_UNLINK: remove(request, 0); break;
    case FUSE_RMDIR: remove(request, AT_REMOVEDIR); break;
    case FUSE_RENAME: rename(request, request.take<fuse_rename_in>().newdir, 0); break;
    case FUSE_RENAME2: {
      const auto in = request.take<fuse_rename2_in>();
      rename(request, in.newdir, in.flags);
      break;
    }
    case FUSE_FSYNC:
    case FUSE_FSYNCDIR: sync(request); break;
    case FUSE_SETXATTR:
    case FUSE_REMOVEXATTR: change_extended(request, opcode == FUSE_REMOVEXATTR); break;
    default: refuse(ENOSYS);
  }
  return "";
}

void Server::drop(Request& request) {
  const fuse_in_header& header = request.header();
  if (header.opcode == FUSE_FORGET)
    return nodes_.forget(header.nodeid, request.take<fuse_forget_in>().nlookup);
  if (header.opcode == FUSE_BATCH_FORGET) {
    for (uint32_t count = request.take<fuse_batch_forget_in>().count; count > 0; --count) {
      const auto each = request.take<fuse_forget_one>();
      nodes_.forget(each.nodeid, each.nlookup);
    }
    return;
  }
  const auto entry = handles_.extract(request.take<fuse_release_in>().fh);
  if (!entry) return;
  Node& node = nodes_.at(entry.mapped().node);
  std::erase(node.open_files, entry.mapped().file.get());
  nodes_.release_if_unused(node);
}

std::string Server::look_up(Request& request) {
  Node& parent = nodes_.directory_at(request.header().nodeid);
  const std::string name = request.take_name();
  const Fd directory = nodes_.open(parent);
  const std::optional<Status> status = try_status(directory, name);
  if (!status && errno != ENOENT) refuse(errno);
  if (status && !S_ISDIR(status->stx_mode) && caching_ == Caching::exclusive &&
      is_worth_listing(parent, name))
    nodes_.prefetch(parent);
  return status ? entries_.entry(parent, name, *status) : entries_.missing_entry(parent, name);
}

// What the host has removed may still be the root of a mount.
std::string Server::get_attributes(Node& node) {
  if (node.identity == Identity() && node.open_files.empty() && !node.held &&
      caching_ == Caching::read_only)
    return entries_.attributes(
        {.stx_mode = static_cast<uint16_t>(node.mode), .stx_size = node.size});
  const Status status = status_of(nodes_.open(node));
  nodes_.observe(node, status);
  return entries_.attributes(status);
}

std::string Server::set_attributes(Request& request) {
  const auto in = request.take<fuse_setattr_in>();
  Node& node = nodes_.at(request.header().nodeid);
  const Fd file = nodes_.open(node);
  const std::string path = path_of(file);
  const Status before = status_of(file);
  nodes_.observe(node, before);
  if ((in.valid & (FATTR_UID | FATTR_GID)) != 0) {
    const Owner old = nodes_.owner_of(before);
    nodes_.set_owner(file, {(in.valid & FATTR_UID) != 0 ? in.uid : old.uid,
                            (in.valid & FATTR_GID) != 0 ? in.gid : old.gid});
  }
  if ((in.valid & FATTR_MODE) != 0) {
    if (S_ISLNK(node.mode)) refuse(EOPNOTSUPP);
    or_refuse(chmod(path.c_str(), in.mode & ALLPERMS));
  }
  if ((in.valid & FATTR_SIZE) != 0) {
    const auto size = static_cast<off_t>(in.size);
    or_refuse((in.valid & FATTR_FH) != 0 ? ftruncate(handle_at(in.fh).file.get(), size)
                                         : truncate(path.c_str(), size));
  }
  if ((in.valid & (FATTR_ATIME | FATTR_MTIME)) != 0) {
    const std::array times = {time_from(in, true), time_from(in, false)};
    or_refuse(utimensat(AT_FDCWD, path.c_str(), times.data(), 0));
  }
  Status status = status_of(file);
  // The change wakes Cordon's watchers on the host, which may have read the file already.
  if ((in.valid & (FATTR_ATIME | FATTR_ATIME_NOW)) == FATTR_ATIME)
    status.stx_atime = {static_cast<int64_t>(in.atime), in.atimensec};
  nodes_.accept(node, status);
  return entries_.attributes(status);
}

// Gives a new file to the caller, which differs from the server's own user only with root in the
// VM.
Status Server::settle_new(FdRef directory, FdRef file, const fuse_in_header& caller) {
  const Status status = status_of(file);
  nodes_.forget_owner(status);
  const Status above = status_of(directory);
  const Owner owner{caller.uid,
                    (above.stx_mode & S_ISGID) != 0 ? nodes_.owner_of(above).gid : caller.gid};
  if (owner == nodes_.owner_of(status)) return status;
  nodes_.set_owner(file, owner);
  return status_of(file);
}

std::string Server::make_entry(Request& request) {
  const fuse_in_header& header = request.header();
  mode_t mode = S_IFLNK;
  if (header.opcode == FUSE_MKDIR) mode = S_IFDIR | (request.take<fuse_mkdir_in>().mode & ALLPERMS);
  if (header.opcode == FUSE_MKNOD) {
    mode = request.take<fuse_mknod_in>().mode;
    if (!S_ISREG(mode) && !S_ISFIFO(mode) && !S_ISSOCK(mode)) refuse(EPERM);
  }
  const std::string name = request.take_name();
  Node& parent = nodes_.directory_at(header.nodeid);
  const Fd directory = nodes_.open(parent);
  if (S_ISLNK(mode)) {
    or_refuse(symlinkat(request.take_text().c_str(), directory.get(), name.c_str()));
  } else {
    or_refuse(S_ISDIR(mode) ? mkdirat(directory.get(), name.c_str(), mode & ALLPERMS)
                            : mknodat(directory.get(), name.c_str(), mode, 0));
  }
  const Fd made = open_file(directory, name, O_PATH | O_NOFOLLOW);
  return entries_.entry(parent, name, settle_new(directory, made, header));
}

std::string Server::link(Request& request) {
  Node& node = nodes_.at(request.take<fuse_link_in>().oldnodeid);
  if (node.directory) refuse(EPERM);
  const std::string name = request.take_name();
  Node& parent = nodes_.directory_at(request.header().nodeid);
  const Fd directory = nodes_.open(parent);
  const Fd file = nodes_.open_by_name(node);
  nodes_.observe(node, status_of(file));
  or_refuse(
      linkat(AT_FDCWD, path_of(file).c_str(), directory.get(), name.c_str(), AT_SYMLINK_FOLLOW));
  const Status status = status_of(directory, name);
  nodes_.linked(node, {&parent, name}, status);
  return entries_.entry(parent, name, status);
}

void Server::remove(Request& request, int flags) {
  const std::string name = request.take_name();
  Node& parent = nodes_.directory_at(request.header().nodeid);
  const Fd directory = nodes_.open(parent);
  Fd held = try_open(directory, name, O_PATH | O_NOFOLLOW);
  or_refuse(unlinkat(directory.get(), name.c_str(), flags));
  nodes_.removed(parent, name, std::move(held));
}

void Server::rename(Request& request, uint64_t new_parent, unsigned flags) {
  if ((flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE)) != 0) refuse(EINVAL);
  const Node::Name from{&nodes_.directory_at(request.header().nodeid), request.take_name()};
  const Node::Name to{&nodes_.directory_at(new_parent), request.take_name()};
  const Fd source = nodes_.open(*from.parent);
  const Fd target = nodes_.open(*to.parent);
  Fd held = try_open(target, to.text, O_PATH | O_NOFOLLOW);
  // A rename sets the ctime, which would hide a change that the host has made.
  const auto moved = from.parent->directory->children.find(from.text);
  if (moved != from.parent->directory->children.end() && S_ISREG(moved->second->mode))
    get_attributes(*moved->second);
  or_refuse(renameat2(source.get(), from.text.c_str(), target.get(), to.text.c_str(), flags));
  nodes_.renamed(from, to, (flags & RENAME_EXCHANGE) != 0, std::move(held));
}

Server::Handle& Server::handle_at(uint64_t number) {
  const auto found = handles_.find(number);
  if (found == handles_.end()) refuse(EBADF);
  return found->second;
}

std::string Server::add_handle(Node& node, Fd file) {
  node.open_files.push_back(file.get());
  handles_[next_handle_] = {std::move(file), node.id};
  const bool keeps = !std::exchange(node.is_stale, false) && caching_ != Caching::none;
  return std::string(bytes_of(fuse_open_out{next_handle_++, keeps ? FOPEN_KEEP_CACHE : 0U}));
}

// After a change by the host, ESTALE makes the kernel get the file's size anew, and try again.
std::string Server::open(Request& request) {
  if (caching_ == Caching::read_only) refuse(ENOSYS);
  const int flags = static_cast<int>(request.take<fuse_open_in>().flags) & (O_ACCMODE | O_TRUNC);
  Node& node = nodes_.at(request.header().nodeid);
  const Fd place = nodes_.open_by_name(node);
  const Status status = status_of(place);
  if (!S_ISREG(status.stx_mode)) refuse(EINVAL);
  const bool has_other_size = status.stx_size != node.size;
  nodes_.observe(node, status);
  node.is_retried = has_other_size && caching_ == Caching::exclusive && !node.is_retried;
  if (node.is_retried) refuse(ESTALE);
  Fd file = open_file(kCurrentDirectory, path_of(place), flags);
  if (flags != O_RDONLY) nodes_.accept(node, status_of(file));
  return add_handle(node, std::move(file));
}

std::string Server::create(Request& request, bool has_name) {
  const auto in = request.take<fuse_create_in>();
  const std::string name = has_name ? request.take_name() : ".";
  Node& parent = nodes_.directory_at(request.header().nodeid);
  const Fd directory = nodes_.open(parent);
  const int flags = static_cast<int>(in.flags);
  Fd file =
      try_open(directory, name,
               (flags & O_ACCMODE) | (has_name ? O_CREAT | O_EXCL : O_TMPFILE | (flags & O_EXCL)),
               in.mode & ALLPERMS);
  // The host has made the file since the kernel last looked.
  if (!file) refuse(errno == EEXIST && (flags & O_EXCL) == 0 ? ESTALE : errno);
  const Status status = settle_new(directory, file, request.header());
  Node& node = has_name ? nodes_.found(parent, name, status) : nodes_.found_unnamed(status);
  const std::string entry = entries_.entry(node, status);
  return entry + add_handle(node, std::move(file));
}

std::string Server::read(Request& request) {
  const auto in = request.take<fuse_read_in>();
  const FdRef file = caching_ == Caching::read_only
                         ? nodes_.open_for_reading(nodes_.at(request.header().nodeid))
                         : FdRef(handle_at(in.fh).file);
  std::string bytes(std::min(in.size, kMaxTransfer), '\0');
  bytes.resize(
      or_refuse(pread(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(in.offset))));
  return bytes;
}

// An append goes to the true end of the file, which the host may have moved.
std::string Server::write(Request& request) {
  const auto in = request.take<fuse_write_in>();
  const std::string_view bytes = request.take_bytes(in.size);
  if (caching_ == Caching::read_only) refuse(EROFS);
  const Handle& handle = handle_at(in.fh);
  Node& node = nodes_.at(handle.node);
  nodes_.observe(node, status_of(handle.file));
  const bool appends = (in.flags & O_APPEND) != 0 && (in.write_flags & FUSE_WRITE_CACHE) == 0;
  const bool is_misplaced = appends && node.size != in.offset;
  const iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  const ssize_t count = or_refuse(pwritev2(
      handle.file.get(), &data, 1, static_cast<off_t>(in.offset), appends ? RWF_APPEND : 0));
  const Status status = status_of(handle.file);
  const bool has_lost_set_id = status.stx_mode != node.mode;
  nodes_.accept(node, status);
  if (is_misplaced || has_lost_set_id) nodes_.revoke_inode(node);
  return std::string(bytes_of(fuse_write_out{static_cast<uint32_t>(count)}));
}

// The calls on an open file that the kernel can also do without.
std::string Server::change_file(Request& request) {
  if (caching_ == Caching::read_only) refuse(ENOSYS);
  if (request.header().opcode == FUSE_LSEEK) {
    const auto in = request.take<fuse_lseek_in>();
    return std::string(bytes_of(or_refuse(lseek(
        handle_at(in.fh).file.get(), static_cast<off_t>(in.offset), static_cast<int>(in.whence)))));
  }
  const auto changing = [&](uint64_t number, const auto& change) {
    const Handle& handle = handle_at(number);
    Node& node = nodes_.at(handle.node);
    nodes_.observe(node, status_of(handle.file));
    const ssize_t result = or_refuse(change(handle.file.get()));
    nodes_.accept(node, status_of(handle.file));
    return static_cast<uint32_t>(result);
  };
  if (request.header().opcode == FUSE_FALLOCATE) {
    const auto in = request.take<fuse_fallocate_in>();
    changing(in.fh, [&](int file) {
      return fallocate(file, static_cast<int>(in.mode), static_cast<off_t>(in.offset),
                       static_cast<off_t>(in.length));
    });
    return "";
  }
  const auto in = request.take<fuse_copy_file_range_in>();
  auto from = static_cast<off_t>(in.off_in);
  auto to = static_cast<off_t>(in.off_out);
  const int source = handle_at(in.fh_in).file.get();
  return std::string(bytes_of(fuse_write_out{changing(in.fh_out, [&](int file) {
    return copy_file_range(source, &from, file, &to, std::min<uint64_t>(in.len, kMaxCopy), 0);
  })}));
}

void Server::sync(Request& request) {
  if (caching_ == Caching::read_only) return;
  const auto in = request.take<fuse_fsync_in>();
  const auto flush = (in.fsync_flags & FUSE_FSYNC_FDATASYNC) != 0 ? fdatasync : fsync;
  const Fd file = request.header().opcode == FUSE_FSYNC
                      ? duplicate(handle_at(in.fh).file)
                      : open_file(nodes_.open(nodes_.directory_at(request.header().nodeid)), ".",
                                  kOpenDirectory);
  or_refuse(flush(file.get()));
}

std::string Server::get_extended(Request& request, bool is_list) {
  const uint32_t room = request.take<fuse_getxattr_in>().size;
  const std::string name = is_list ? "" : request.take_text();
  if (!is_list && !name.starts_with(kUserAttributes)) refuse(EOPNOTSUPP);
  const Fd file = nodes_.open(nodes_.at(request.header().nodeid));
  const std::string path = path_of(file);
  std::array<char, XATTR_SIZE_MAX> buffer;
  const std::string_view found(
      buffer.data(),
      or_refuse(is_list ? listxattr(path.c_str(), buffer.data(), buffer.size())
                        : getxattr(path.c_str(), name.c_str(), buffer.data(), buffer.size())));
  std::string value(is_list ? "" : found);
  for (const std::string_view each : split(is_list ? found : "", '\0')) {
    if (each.starts_with(kUserAttributes)) value.append(each).push_back('\0');
  }
  if (room == 0)
    return std::string(bytes_of(fuse_getxattr_out{static_cast<uint32_t>(value.size())}));
  if (value.size() > room) refuse(ERANGE);
  return value;
}

void Server::change_extended(Request& request, bool removes) {
  // Without FUSE_SETXATTR_EXT, a fuse_setxattr_in has only these two fields.
  const uint32_t size = removes ? 0 : request.take<uint32_t>();
  const int flags = removes ? 0 : request.take<int>();
  const std::string name = request.take_text();
  if (!name.starts_with(kUserAttributes)) refuse(EOPNOTSUPP);
  Node& node = nodes_.at(request.header().nodeid);
  const Fd file = nodes_.open(node);
  const std::string path = path_of(file);
  nodes_.observe(node, status_of(file));
  or_refuse(
      removes ? removexattr(path.c_str(), name.c_str())
              : setxattr(path.c_str(), name.c_str(), request.take_bytes(size).data(), size, flags));
  nodes_.accept(node, status_of(file));
}

std::string Server::control(Request& request) {
  const uint32_t command = request.take<fuse_ioctl_in>().cmd;
  std::string reply(sizeof(fuse_ioctl_out), '\0');
  if (command == protocol::vm::kRevalidate) {
    nodes_.revalidate();
  } else if (command == protocol::vm::kBeginReplay) {
    auto replay = request.take<protocol::vm::Replay>();
    replays_.begin(request.header().pid, replay);
    reply += bytes_of(replay).substr(0, offsetof(protocol::vm::Replay, path));
  } else if (command == protocol::vm::kEndReplay) {
    replays_.end(request.header().pid);
  } else {
    refuse(ENOTTY);
  }
  return reply;
}

}  // namespace cordon::backend::vm
