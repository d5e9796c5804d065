#include "guest/file_operations.h"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <span>

#include "base/codec.h"
#include "base/framing.h"
#include "base/path.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "guest/file_metadata.h"
#include "guest/watching.h"
#include "protocol/archive_stream.h"
#include "protocol/messages.h"
#include "sys/files.h"
#include "sys/process.h"
#include "sys/tree.h"

namespace cordon::guest {
namespace {

// Whether `file` is the empty, read-only mask over a hidden path: a tmpfs mount, or a file with a
// marker mtime, which an engine binds and a VM may reach through a writable share. A mask must not
// be copied out, as the copy could replace the real file.
bool is_mask(FdRef file) {
  struct statx status {};
  struct statfs filesystem {};
  if (statx(file.get(), "", AT_EMPTY_PATH, STATX_BASIC_STATS, &status) < 0 ||
      fstatfs(file.get(), &filesystem) < 0)
    return false;
  if ((filesystem.f_flags & ST_RDONLY) == 0 &&
      status.stx_mtime.tv_nsec != protocol::kMaskMtimeNanoseconds)
    return false;
  const bool is_in_memory =
      (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0 && filesystem.f_type == TMPFS_MAGIC;
  return (is_in_memory || status.stx_mtime.tv_sec == protocol::kMaskMtime) &&
         (S_ISDIR(status.stx_mode) ? list_directory(file, 1).empty() : status.stx_size == 0);
}

void write_record(const auto& record) { write_all(STDOUT_FILENO, frame_of(record), "the answer"); }

// `table` is in the format of /etc/passwd or /etc/group.
std::string name_in(std::string_view table, uint32_t id, uint32_t own) {
  const std::string number = std::to_string(id);
  for (const std::string_view line : split(table, '\n')) {
    const size_t second = line.find(':', line.find(':') + 1);
    if (line.substr(second + 1).starts_with(number + ":"))
      return std::string(line.substr(0, line.find(':')));
  }
  // A remote container's tables lack the sandbox's user.
  const std::string name = id == own ? environment_value("USER") : "";
  return name.empty() ? number : name;
}

void follow_link(const std::string& path, protocol::FileInfo& info) {
  info.link = try_read_link(kCurrentDirectory, path).value_or("");
  std::array<char, PATH_MAX> resolved{};
  if (Stat target{};
      realpath(path.c_str(), resolved.data()) != nullptr && stat(path.c_str(), &target) == 0) {
    info.target = resolved.data();
    info.target_mode = target.st_mode;
  } else {
    info.target =
        normalize(info.link.starts_with('/') ? info.link : join(parent_of(path), info.link));
  }
}

protocol::FileInfo describe(const std::string& path, const Stat& status) {
  static const std::string kUsers = try_read_file(kCurrentDirectory, "/etc/passwd").value_or("");
  static const std::string kGroups = try_read_file(kCurrentDirectory, "/etc/group").value_or("");
  protocol::FileInfo info{.mode = status.st_mode,
                          .size = static_cast<uint64_t>(status.st_size),
                          .modified = nanoseconds(status.st_mtim),
                          .owner = name_in(kUsers, status.st_uid, getuid()),
                          .group = name_in(kGroups, status.st_gid, getgid()),
                          .metadata = read_metadata(path)};
  if (S_ISLNK(status.st_mode)) follow_link(path, info);
  return info;
}

void write_info(const std::string& path) {
  const std::optional<Stat> status = try_stat(kCurrentDirectory, path);
  if (!status) fail_errno("find {}", path);
  write_record(describe(path, *status));
}

// Refuses anything but a regular file, because reading a FIFO or a device might never end.
Fd open_regular(const std::string& path, int flags) {
  Fd file = open_file(kCurrentDirectory, path, flags | O_NONBLOCK | O_NOCTTY, 0666);
  const mode_t mode = stat_of(file).st_mode;
  if (S_ISDIR(mode)) throw Error(path + " is a directory", EISDIR);
  if (is_mask(file)) throw Error(path + " is hidden by the policy", EACCES);
  if (!S_ISREG(mode)) throw Error(path + " is not a regular file", EINVAL);
  return file;
}

void copy_all(FdRef from, FdRef to, std::string_view subject) {
  std::string buffer(protocol::kMaxFileChunkSize, '\0');
  for (std::string_view piece; !(piece = read_up_to(from, buffer)).empty();)
    write_all(to, piece, subject);
}

void receive_content(FdRef file, const std::string& path) {
  for (;;) {
    const std::string chunk = read_frame(STDIN_FILENO, protocol::kMaxFileChunkSize, "the content",
                                         "the content was cut short");
    if (chunk.empty()) return;
    write_all(file, chunk, path);
  }
}

std::string temporary_name_beside(const std::string& path) {
  return join(parent_of(path), std::string(protocol::kTemporaryFilePrefix) + random_hex(6));
}

// Returns an unlinked temporary file, in the directory of `path` if possible and otherwise a memfd.
Fd make_temporary_file(const std::string& path) {
  const std::string directory(parent_of(path));
  if (Fd temporary = try_open(kCurrentDirectory, directory, O_TMPFILE | O_RDWR, 0600))
    return temporary;
  const std::string name = temporary_name_beside(path);
  Fd temporary = try_open(kCurrentDirectory, name, O_CREAT | O_EXCL | O_RDWR, 0600);
  if (!temporary) return make_memory_file();
  remove_file(kCurrentDirectory, name);
  return temporary;
}

// Replaces `path` atomically. Returns false if the file would lose its owner or a hard link, or is
// a mount point.
bool replace_atomically(FdRef temporary, const std::string& path,
                        const protocol::FileMetadata& metadata) {
  const Stat old = try_stat(kCurrentDirectory, path).value_or(Stat());
  const std::string name = temporary_name_beside(path);
  if (!S_ISREG(old.st_mode) || old.st_nlink != 1 || owner_of(old) != owner_of(stat_of(temporary)) ||
      access(std::string(parent_of(path)).c_str(), W_OK) < 0)
    return false;
  replace_metadata(temporary, metadata, path);
  if (fchmod(temporary.get(), old.st_mode & ACCESSPERMS) < 0 ||
      linkat(AT_FDCWD, path_of(temporary).c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) < 0)
    return false;
  if (rename(name.c_str(), path.c_str()) == 0) return true;
  remove_file(kCurrentDirectory, name);
  return false;
}

// Truncated input changes nothing. An existing file keeps its mode and its hard links.
void write_file(const std::string& path, const protocol::FileMetadata& metadata) {
  make_directories(std::string(parent_of(path)), 0777);
  if (const Fd fresh = try_open(kCurrentDirectory, path, O_WRONLY | O_CREAT | O_EXCL, 0666)) {
    try {
      // Changes nothing. E2B's watchers see create, chmod and write for a new upload.
      fchmod(fresh.get(), stat_of(fresh).st_mode & ALLPERMS);
      replace_metadata(fresh, metadata, path);
      return receive_content(fresh, path);
    } catch (const Error&) {
      remove_file(kCurrentDirectory, path);
      throw;
    }
  }
  if (errno != EEXIST) fail_errno("write {}", path);
  const Fd temporary = make_temporary_file(path);
  receive_content(temporary, path);
  const Fd file = open_regular(path, O_WRONLY | O_CREAT);
  if (replace_atomically(temporary, path, metadata)) return;
  const off_t size = stat_of(temporary).st_size;
  if (fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, size) < 0 &&
      (errno == ENOSPC || errno == EDQUOT))
    fail_errno("write {}", path);
  replace_metadata(file, metadata, path);
  lseek(temporary.get(), 0, SEEK_SET);
  copy_all(temporary, file, path);
  check(ftruncate(file.get(), size), "write {}", path);
}

void list(const std::string& root, const std::string& path, FdRef directory, int depth) {
  for (const DirectoryEntry& entry : list_directory(directory)) {
    const std::optional<Stat> status = try_stat(directory, entry.name);
    if (!status) continue;
    protocol::FileInfo info = describe(join(root, join(path, entry.name)), *status);
    info.path = join(path, entry.name);
    write_record(info);
    if (depth <= 1 || !S_ISDIR(status->st_mode)) continue;
    if (const Fd inner = try_open(directory, entry.name, kOpenDirectory | O_NOFOLLOW))
      list(root, join(path, entry.name), inner, depth - 1);
  }
}

void make_new_directory(const std::string& path) {
  make_directories(std::string(parent_of(path)), 0777);
  if (make_directory(kCurrentDirectory, path, 0777)) return;
  const bool is_directory =
      static_cast<bool>(try_open(kCurrentDirectory, path, O_PATH | O_DIRECTORY));
  throw Error(path + " exists already", is_directory ? EEXIST : ENOTDIR);
}

void move(const std::string& path, const std::string& to) {
  if (!try_stat(kCurrentDirectory, path)) fail_errno("move {}", path);
  make_directories(std::string(parent_of(to)), 0777);
  check(rename(path.c_str(), to.c_str()), "move {} to {}", path, to);
}

void watch(const std::string& path, bool is_recursive, bool has_entries) {
  watch_directory(path, is_recursive, STDIN_FILENO, [&](protocol::FileEvent event) {
    using enum protocol::FileEvent::Kind;
    // After a removal or a rename, another file may have that name already.
    if (has_entries && (event.kind == create || event.kind == write || event.kind == chmod)) {
      const std::string changed = join(path, event.path);
      if (const auto status = try_stat(kCurrentDirectory, changed))
        event.entry = describe(changed, *status);
    }
    write_record(event);
  });
}

protocol::FileMetadata parse_metadata(std::span<const std::string> pairs) {
  protocol::FileMetadata metadata;
  for (const std::string& pair : pairs)
    metadata.push_back({pair.substr(0, pair.find('=')), pair.substr(pair.find('=') + 1)});
  return metadata;
}

void write_home(const std::string& fallback) {
  const std::string home = environment_value("HOME");
  const bool exists =
      home.starts_with('/') && try_open(kCurrentDirectory, home, O_PATH | O_DIRECTORY);
  write_record(protocol::FileInfo{.path = exists ? home : fallback});
}

void run_verb(const std::string& verb, const std::string& path, std::span<const std::string> rest) {
  const std::string more = rest.empty() ? "" : rest.front();
  if (verb == "list")
    return list(path, "", open_file(kCurrentDirectory, path, kOpenDirectory),
                parse_number<int>(more).value_or(1));
  if (verb == "watch") return watch(path, more == "deep", rest.size() > 1 && rest[1] == "entries");
  if (verb == "remove") return remove_tree(kCurrentDirectory, path);
  if (verb == "home") return write_home(path);
  if (verb == "read") {
    const Fd file = open_regular(path, O_RDONLY);
    write_record(describe(path, stat_of(file)));
    return copy_all(file, STDOUT_FILENO, "the answer");
  }
  if (verb == "write") write_file(path, parse_metadata(rest));
  if (verb == "mkdir") make_new_directory(path);
  if (verb == "move") move(path, more);
  write_info(verb == "move" ? more : path);
}

}  // namespace

bool is_file_operation(std::string_view first_argument) {
  return first_argument == protocol::kGuestPackArgument ||
         first_argument == protocol::kGuestUnpackArgument ||
         first_argument == protocol::kGuestFilesArgument;
}

// The text on standard error is a warning if the operation succeeds, and otherwise the reason for
// the failure.
int run_file_operation(const std::vector<std::string>& argv) {
  std::string diagnostic;
  int status = 0;
  try {
    if (argv[0] == protocol::kGuestFilesArgument) {
      const std::string& path = argv.at(2);
      run_verb(argv[1], path, std::span(argv).subspan(3));
    } else if (argv[0] == protocol::kGuestUnpackArgument) {
      protocol::unpack_archive_stream(STDIN_FILENO, argv.at(1), argv.at(2));
    } else if (const size_t left_out =
                   protocol::pack_archive_stream(argv.at(1), STDOUT_FILENO, is_mask);
               left_out > 0) {
      diagnostic = "left out " + count_of(left_out, "special or hidden file");
    }
  } catch (const std::exception& error) {
    const auto* own = dynamic_cast<const Error*>(&error);
    diagnostic = error.what();
    status = own != nullptr && own->code() != 0 ? own->code() : EIO;
  }
  return write(STDERR_FILENO, diagnostic.data(), diagnostic.size()) < 0 ? EIO : status;
}

}  // namespace cordon::guest
