// Version 3 of the protocol (draft-ietf-secsh-filexfer-02), with OpenSSH's common extensions.
#include "guest/sftp.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>
#include <map>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "sys/files.h"
#include "sys/process.h"
#include "sys/resolve.h"

namespace cordon::guest {
namespace sftp {
namespace {

constexpr size_t kMaxPacket = 1 << 20;
constexpr size_t kMaxRead = 255 << 10;
constexpr size_t kNamesInAReply = 100;

enum class Request : uint8_t {
  init = 1,
  open = 3,
  close = 4,
  read = 5,
  write = 6,
  lstat = 7,
  fstat = 8,
  setstat = 9,
  fsetstat = 10,
  opendir = 11,
  readdir = 12,
  remove = 13,
  mkdir = 14,
  rmdir = 15,
  realpath = 16,
  stat = 17,
  rename = 18,
  readlink = 19,
  symlink = 20,
  extended = 200,
};
enum class Reply : uint8_t {
  version = 2,
  status = 101,
  handle = 102,
  data = 103,
  name = 104,
  attributes = 105,
  extended = 201,
};
enum class Status : uint8_t {
  ok = 0,
  end = 1,
  no_such_file = 2,
  denied = 3,
  failure = 4,
  unsupported = 8,
};
constexpr uint32_t kHasSize = 1;
constexpr uint32_t kHasOwner = 2;
constexpr uint32_t kHasMode = 4;
constexpr uint32_t kHasTimes = 8;

std::string wire_number(uint64_t value, size_t width = 4) {
  std::string bytes(width, '\0');
  for (size_t at = 0; at < width; ++at)
    bytes[width - 1 - at] = static_cast<char>(value >> (8 * at));
  return bytes;
}

std::string wire_text(std::string_view text) { return wire_number(text.size()).append(text); }

std::string wire_attributes(const Stat& status) {
  return wire_number(kHasSize | kHasOwner | kHasMode | kHasTimes) + wire_number(status.st_size, 8) +
         wire_number(status.st_uid) + wire_number(status.st_gid) + wire_number(status.st_mode) +
         wire_number(status.st_atime) + wire_number(status.st_mtime);
}

// As `ls -ln` prints it, which clients show as it is.
std::string listing_line(const std::string& name, const Stat& status) {
  std::string mode = "-rwxrwxrwx";
  for (unsigned bit = 0; bit < 9; ++bit) {
    if ((status.st_mode & (0400U >> bit)) == 0) mode[bit + 1] = '-';
  }
  mode[0] = std::string_view("?pc?d?b?-?l?s???")[(status.st_mode >> 12) & 15];
  tm time{};
  gmtime_r(&status.st_mtime, &time);
  const std::string_view months = "JanFebMarAprMayJunJulAugSepOctNovDec";
  return fmt::format("{} {:4} {:<8} {:<8} {:8} {} {:2} {:02}:{:02} {}", mode, status.st_nlink,
                     status.st_uid, status.st_gid, status.st_size,
                     months.substr(size_t{3} * time.tm_mon, 3), time.tm_mday, time.tm_hour,
                     time.tm_min, name);
}

struct Attributes {
  std::optional<off_t> size;
  std::optional<Owner> owner;
  std::optional<mode_t> mode;
  std::optional<std::array<timespec, 2>> times;
};

class Packet {
 public:
  explicit Packet(std::string_view bytes) : rest_(bytes) {}

  uint64_t number(size_t width = 4) { return big_endian(take(width)); }
  std::string text() { return std::string(take(number())); }
  Attributes attributes() {
    const uint64_t flags = number();
    Attributes given;
    if ((flags & kHasSize) != 0) given.size = number(8);
    if ((flags & kHasOwner) != 0)
      given.owner = Owner{static_cast<uid_t>(number()), static_cast<gid_t>(number())};
    if ((flags & kHasMode) != 0) given.mode = number() & 07777;
    if ((flags & kHasTimes) != 0)
      given.times = {{{static_cast<time_t>(number())}, {static_cast<time_t>(number())}}};
    return given;
  }

 private:
  std::string_view take(size_t count) {
    if (count > rest_.size()) fail("the request is cut short");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  std::string_view rest_;
};

struct Answer {
  Reply kind;
  std::string body;
};

Answer status_answer(Status status, std::string_view message) {
  return {Reply::status,
          wire_number(static_cast<uint8_t>(status)) + wire_text(message) + wire_text("")};
}

Answer name_answer(const std::string& name) {
  return {Reply::name, wire_number(1) + wire_text(name) + wire_text(name) + wire_number(0)};
}

template <typename Result>
Result must(Result result) {
  if (result < 0) throw Error(describe_errno(errno), errno);
  return result;
}

Answer done(int result = 0) {
  must(result);
  return status_answer(Status::ok, "done");
}

Answer stat_answer(const std::string& path, int flags) {
  Stat status{};
  must(fstatat(AT_FDCWD, path.c_str(), &status, flags));
  return {Reply::attributes, wire_attributes(status)};
}

Answer set_attributes(const std::string& path, const Attributes& given) {
  if (given.size) must(truncate(path.c_str(), *given.size));
  if (given.mode) must(chmod(path.c_str(), *given.mode));
  if (given.times) must(utimensat(AT_FDCWD, path.c_str(), given.times->data(), 0));
  return done(given.owner ? chown(path.c_str(), given.owner->uid, given.owner->gid) : 0);
}

Answer set_attributes(FdRef file, const Attributes& given) {
  if (given.size) must(ftruncate(file.get(), *given.size));
  if (given.mode) must(fchmod(file.get(), *given.mode));
  if (given.times) must(futimens(file.get(), given.times->data()));
  return done(given.owner ? fchown(file.get(), given.owner->uid, given.owner->gid) : 0);
}

// The last component need not exist: a client asks this of what it is about to upload.
Answer real_path(const std::string& path) {
  const std::string absolute = path.starts_with('/') ? path : join(current_directory(), path);
  const ResolvedPath resolved = resolve_path(absolute);
  if (!resolved.exists() && !resolve_path(std::string(parent_of(resolved.path))).is_directory())
    throw Error(describe_errno(resolved.error), resolved.error);
  return name_answer(resolved.path);
}

Answer space_answer(const std::string& path) {
  struct statvfs space {};
  must(statvfs(path.c_str(), &space));
  Answer answer{Reply::extended};
  for (const uint64_t value : std::initializer_list<uint64_t>{
           space.f_bsize, space.f_frsize, space.f_blocks, space.f_bfree, space.f_bavail,
           space.f_files, space.f_ffree, space.f_favail, space.f_fsid,
           space.f_flag & (ST_RDONLY | ST_NOSUID), space.f_namemax})
    answer.body += wire_number(value, 8);
  return answer;
}

class Server {
 public:
  // Returns the reply, without its length.
  std::string serve(Packet packet) {
    const auto request = static_cast<Request>(packet.number(1));
    if (request == Request::init) return greeting();
    const uint64_t id = packet.number();
    Answer answer{Reply::status};
    try {
      answer = perform(request, packet);
    } catch (const Error& error) {
      const int code = error.code();
      Status status = Status::failure;
      if (code == ENOENT || code == ENOTDIR || code == ELOOP) status = Status::no_such_file;
      if (code == EACCES || code == EPERM || code == EROFS) status = Status::denied;
      answer = status_answer(status, error.what());
    }
    return static_cast<char>(answer.kind) + wire_number(id) + answer.body;
  }

 private:
  struct Handle {
    Fd fd;
    std::vector<DirectoryEntry> unlisted;
  };

  static std::string greeting() {
    std::string reply = static_cast<char>(Reply::version) + wire_number(3);
    for (const std::string name : {"posix-rename", "hardlink", "fsync", "expand-path", "statvfs"})
      reply += wire_text(name + "@openssh.com") + wire_text(name == "statvfs" ? "2" : "1");
    return reply;
  }

  // Every request begins with a string: a path, a handle or an extension's name.
  Answer perform(Request request, Packet& packet) {
    const std::string first = packet.text();
    switch (request) {
      case Request::open: return open_path(first, packet);
      case Request::opendir: return open_directory(first);
      case Request::close: return close_handle(first);
      case Request::read: return read_data(handle(first).fd, packet);
      case Request::write: return write_data(handle(first).fd, packet);
      case Request::readdir: return list(handle(first));
      case Request::stat: return stat_answer(first, 0);
      case Request::lstat: return stat_answer(first, AT_SYMLINK_NOFOLLOW);
      case Request::fstat: return {Reply::attributes, wire_attributes(stat_of(handle(first).fd))};
      case Request::setstat: return set_attributes(first, packet.attributes());
      case Request::fsetstat: return set_attributes(handle(first).fd, packet.attributes());
      case Request::remove: return done(unlink(first.c_str()));
      case Request::mkdir:
        return done(mkdir(first.c_str(), packet.attributes().mode.value_or(0777)));
      case Request::rmdir: return done(rmdir(first.c_str()));
      case Request::realpath: return real_path(first);
      case Request::rename: return rename_to_new(first, packet.text());
      case Request::readlink: return name_answer(read_link(kCurrentDirectory, first));
      // OpenSSH sends the target first, unlike the draft, and the other clients follow it.
      case Request::symlink: return done(symlink(first.c_str(), packet.text().c_str()));
      case Request::extended: return extension(first, packet);
      default: return status_answer(Status::unsupported, "not supported");
    }
  }

  Answer extension(const std::string& name, Packet& packet) {
    if (name == "posix-rename@openssh.com" || name == "hardlink@openssh.com") {
      const std::string from = packet.text();
      const std::string to = packet.text();
      return done(name.starts_with("posix") ? rename(from.c_str(), to.c_str())
                                            : link(from.c_str(), to.c_str()));
    }
    if (name == "fsync@openssh.com") return done(fsync(handle(packet.text()).fd.get()));
    if (name == "statvfs@openssh.com") return space_answer(packet.text());
    if (name != "expand-path@openssh.com")
      return status_answer(Status::unsupported, "not supported");
    std::string path = packet.text();
    if (path == "~" || path.starts_with("~/")) path.replace(0, 1, environment_value("HOME"));
    return real_path(path);
  }

  static Answer rename_to_new(const std::string& from, const std::string& to) {
    if (try_stat(kCurrentDirectory, to)) throw Error(describe_errno(EEXIST), EEXIST);
    return done(rename(from.c_str(), to.c_str()));
  }

  Handle& handle(const std::string& name) {
    const auto found = handles_.find(name);
    if (found == handles_.end()) fail("no such handle");
    return found->second;
  }

  Answer add(Handle opened) {
    const std::string name = std::to_string(++last_handle_);
    handles_[name] = std::move(opened);
    return {Reply::handle, wire_text(name)};
  }

  Answer close_handle(const std::string& name) {
    const int fd = handle(name).fd.release();
    handles_.erase(name);
    return done(close(fd));
  }

  Answer open_path(const std::string& path, Packet& packet) {
    const uint64_t wanted = packet.number();
    int flags = std::array{O_RDONLY, O_RDONLY, O_WRONLY, O_RDWR}.at(wanted & 3);
    unsigned bit = 4;
    for (const int flag : {O_APPEND, O_CREAT, O_TRUNC, O_EXCL}) {
      if ((wanted & std::exchange(bit, bit * 2)) != 0) flags |= flag;
    }
    return add(
        {open_file(kCurrentDirectory, path, flags, packet.attributes().mode.value_or(0666))});
  }

  Answer open_directory(const std::string& path) {
    Handle opened{open_file(kCurrentDirectory, path, kOpenDirectory)};
    opened.unlisted = list_directory(opened.fd);
    std::ranges::reverse(opened.unlisted);
    return add(std::move(opened));
  }

  static Answer list(Handle& directory) {
    std::string names;
    size_t count = 0;
    for (; !directory.unlisted.empty() && count < kNamesInAReply; directory.unlisted.pop_back()) {
      const std::string& name = directory.unlisted.back().name;
      const std::optional<Stat> status = try_stat(directory.fd, name);
      if (!status) continue;
      names += wire_text(name) + wire_text(listing_line(name, *status)) + wire_attributes(*status);
      ++count;
    }
    if (count == 0) return status_answer(Status::end, "end of directory");
    return {Reply::name, wire_number(count) + names};
  }

  static Answer read_data(FdRef file, Packet& packet) {
    const auto offset = static_cast<off_t>(packet.number(8));
    std::string bytes(std::min<size_t>(packet.number(), kMaxRead), '\0');
    bytes.resize(must(pread(file.get(), bytes.data(), bytes.size(), offset)));
    if (bytes.empty()) return status_answer(Status::end, "end of file");
    return {Reply::data, wire_text(bytes)};
  }

  static Answer write_data(FdRef file, Packet& packet) {
    const auto offset = static_cast<off_t>(packet.number(8));
    const std::string bytes = packet.text();
    for (ssize_t at = 0; at < std::ssize(bytes);)
      at += must(pwrite(file.get(), &bytes[at], bytes.size() - at, offset + at));
    return done();
  }

  std::map<std::string, Handle> handles_;
  uint64_t last_handle_ = 0;
};

}  // namespace
}  // namespace sftp

int serve_sftp() {
  sftp::Server server;
  std::array<char, 4> length{};
  std::string packet;
  while (read_up_to(STDIN_FILENO, length).size() == length.size()) {
    const uint64_t size = big_endian({length.data(), length.size()});
    if (size > sftp::kMaxPacket) fail("an SFTP request is too long");
    packet.resize(size);
    const std::string reply = server.serve(sftp::Packet(read_up_to(STDIN_FILENO, packet)));
    write_all(STDOUT_FILENO, sftp::wire_text(reply), "an SFTP reply");
  }
  return 0;
}

}  // namespace cordon::guest
