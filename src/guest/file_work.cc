#include "guest/file_work.h"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "protocol/messages.h"
#include "guest/watching.h"
#include "base/codec.h"
#include "sys/files.h"
#include "protocol/parcel.h"
#include "base/path.h"
#include "base/text.h"
#include "sys/tree.h"
#include "base/wall_clock.h"

namespace cordon {
namespace {

// Whether `file` is the empty, read-only mask over a hidden path: a tmpfs mount, or an engine's
// bind mount of a file with a marker mtime. A mask must not be copied out, as the copy could
// replace the real file.
bool is_cover(FdRef file) {
  struct statx status {};
  struct statfs filesystem {};
  if (statx(file.get(), "", AT_EMPTY_PATH, STATX_BASIC_STATS, &status) < 0 ||
      fstatfs(file.get(), &filesystem) < 0 || (filesystem.f_flags & ST_RDONLY) == 0)
    return false;
  const bool is_in_memory =
      (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0 && filesystem.f_type == TMPFS_MAGIC;
  return (is_in_memory || status.stx_mtime.tv_sec == kCoverTime) &&
         (S_ISDIR(status.stx_mode) ? list_folder(file, 1).empty() : status.stx_size == 0);
}

void give(const auto& record) { write_all(STDOUT_FILENO, encoded(encoded(record)), "the answer"); }

// `table` is in the format of /etc/passwd or /etc/group.
std::string name_in(std::string_view table, uint32_t id) {
  const std::string number = std::to_string(id);
  for (const std::string_view line : split(table, '\n')) {
    const size_t second = line.find(':', line.find(':') + 1);
    if (line.substr(second + 1).starts_with(number + ":"))
      return std::string(line.substr(0, line.find(':')));
  }
  return std::to_string(id);
}

FileInfo describe(const std::string& path, const Stat& status) {
  static const std::string kUsers = try_read_file(kCurrentFolder, "/etc/passwd").value_or("");
  static const std::string kGroups = try_read_file(kCurrentFolder, "/etc/group").value_or("");
  return {"",
          status.st_mode,
          static_cast<uint64_t>(status.st_size),
          nanoseconds(status.st_mtim),
          name_in(kUsers, status.st_uid),
          name_in(kGroups, status.st_gid),
          S_ISLNK(status.st_mode) ? try_read_link(kCurrentFolder, path).value_or("") : ""};
}

void give_info(const std::string& path) {
  const std::optional<Stat> status = try_stat(kCurrentFolder, path);
  if (!status) fail_errno("find {}", path);
  give(describe(path, *status));
}

// Refuses anything but a regular file, because reading a FIFO or a device might never end.
Fd open_regular(const std::string& path, int flags) {
  Fd file = open_file(kCurrentFolder, path, flags | O_NONBLOCK | O_NOCTTY, 0666);
  const mode_t mode = stat_of(file).st_mode;
  if (S_ISDIR(mode)) throw Error(path + " is a folder", EISDIR);
  if (is_cover(file)) throw Error(path + " is hidden by the policy", EACCES);
  if (!S_ISREG(mode)) throw Error(path + " is not a regular file", EINVAL);
  return file;
}

void pour(FdRef from, FdRef to, std::string_view subject) {
  std::string buffer(kLargestFilePiece, '\0');
  for (std::string_view piece; !(piece = read_up_to(from, buffer)).empty();)
    write_all(to, piece, subject);
}

void take_pieces(FdRef file, const std::string& path) {
  const auto take = [](size_t size) {
    std::string bytes(std::min(size, kLargestFilePiece), '\0');
    if (read_up_to(STDIN_FILENO, bytes).size() != size) fail("the content was cut short");
    return bytes;
  };
  while (const auto size = decoded<uint32_t>(take(sizeof(uint32_t)), "a piece"))
    write_all(file, take(size), path);
}

std::string draft_beside(const std::string& path) {
  return join(parent_of(path), std::string(kDraftPrefix) + random_word(6));
}

// Returns an unlinked temporary file, in the directory of `path` if possible and otherwise a memfd.
Fd make_draft(const std::string& path) {
  const std::string folder(parent_of(path));
  if (Fd draft = try_open(kCurrentFolder, folder, O_TMPFILE | O_RDWR, 0600)) return draft;
  const std::string name = draft_beside(path);
  Fd draft = try_open(kCurrentFolder, name, O_CREAT | O_EXCL | O_RDWR, 0600);
  if (!draft) return make_memory_file();
  remove_file(kCurrentFolder, name);
  return draft;
}

// Replaces `path` atomically. Returns false if the file would lose its owner or a hard link, or is
// a mount point.
bool put_in_place(FdRef draft, const std::string& path) {
  const Stat old = try_stat(kCurrentFolder, path).value_or(Stat());
  const std::string name = draft_beside(path);
  if (!S_ISREG(old.st_mode) || old.st_nlink != 1 || owner_of(old) != owner_of(stat_of(draft)) ||
      fchmod(draft.get(), old.st_mode & ACCESSPERMS) < 0 ||
      linkat(AT_FDCWD, path_of(draft).c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) < 0)
    return false;
  if (rename(name.c_str(), path.c_str()) == 0) return true;
  remove_file(kCurrentFolder, name);
  return false;
}

// Truncated input changes nothing. An existing file keeps its mode and its hard links.
void write_file(const std::string& path) {
  make_folders(std::string(parent_of(path)), 0777);
  if (const Fd fresh = try_open(kCurrentFolder, path, O_WRONLY | O_CREAT | O_EXCL, 0666)) {
    try {
      return take_pieces(fresh, path);
    } catch (const Error&) {
      remove_file(kCurrentFolder, path);
      throw;
    }
  }
  if (errno != EEXIST) fail_errno("write {}", path);
  const Fd draft = make_draft(path);
  take_pieces(draft, path);
  const Fd file = open_regular(path, O_WRONLY | O_CREAT);
  if (put_in_place(draft, path)) return;
  const off_t size = stat_of(draft).st_size;
  if (fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, size) < 0 &&
      (errno == ENOSPC || errno == EDQUOT))
    fail_errno("write {}", path);
  lseek(draft.get(), 0, SEEK_SET);
  pour(draft, file, path);
  check(ftruncate(file.get(), size), "write {}", path);
}

void list(const std::string& root, const std::string& path, FdRef folder, int depth) {
  for (const FolderEntry& entry : list_folder(folder)) {
    const std::optional<Stat> status = try_stat(folder, entry.name);
    if (!status) continue;
    FileInfo info = describe(join(root, join(path, entry.name)), *status);
    info.path = join(path, entry.name);
    give(info);
    if (depth <= 1 || !S_ISDIR(status->st_mode)) continue;
    if (const Fd inner = try_open(folder, entry.name, kOpenFolder | O_NOFOLLOW))
      list(root, join(path, entry.name), inner, depth - 1);
  }
}

void make_new_folder(const std::string& path) {
  make_folders(std::string(parent_of(path)), 0777);
  if (make_folder(kCurrentFolder, path, 0777)) return;
  const bool is_folder = static_cast<bool>(try_open(kCurrentFolder, path, O_PATH | O_DIRECTORY));
  throw Error(path + " exists already", is_folder ? EEXIST : ENOTDIR);
}

void move(const std::string& path, const std::string& to) {
  if (!try_stat(kCurrentFolder, path)) fail_errno("move {}", path);
  make_folders(std::string(parent_of(to)), 0777);
  check(rename(path.c_str(), to.c_str()), "move {} to {}", path, to);
}

void give_space(const std::string& path) {
  struct statfs space {};
  check(statfs(path.c_str(), &space), "measure {}", path);
  give(FileSpace{(space.f_blocks - space.f_bfree) * space.f_bsize, space.f_blocks * space.f_bsize});
}

void obey(const std::string& verb, const std::string& path, const std::string& more) {
  if (verb == "list")
    return list(path, "", open_file(kCurrentFolder, path, kOpenFolder),
                parse_number<int>(more).value_or(1));
  if (verb == "watch")
    return watch_folder(path, more == "deep", [](const FileEvent& event) { give(event); });
  if (verb == "remove") return remove_tree(kCurrentFolder, path);
  if (verb == "space") return give_space(path);
  if (verb == "read") {
    const Fd file = open_regular(path, O_RDONLY);
    give(describe(path, stat_of(file)));
    return pour(file, STDOUT_FILENO, "the answer");
  }
  if (verb == "write") write_file(path);
  if (verb == "mkdir") make_new_folder(path);
  if (verb == "move") move(path, more);
  give_info(verb == "move" ? more : path);
}

}  // namespace

bool is_file_work(std::string_view first_argument) {
  return first_argument == kGuestPackArgument || first_argument == kGuestUnpackArgument ||
         first_argument == kGuestFilesArgument;
}

// The text on standard error is a warning if the operation succeeds, and otherwise the reason for
// the failure.
int do_file_work(const std::vector<std::string>& words) {
  std::string remark;
  int status = 0;
  try {
    if (words[0] == kGuestFilesArgument) {
      obey(words.at(1), words.at(2), words.size() > 3 ? words[3] : "");
    } else if (words[0] == kGuestUnpackArgument) {
      unpack_parcel(STDIN_FILENO, words.at(1), words.at(2));
    } else if (const size_t left_out = pack_parcel(words.at(1), STDOUT_FILENO, is_cover);
               left_out > 0) {
      remark = "left out " + count_of(left_out, "special or hidden file");
    }
  } catch (const std::exception& error) {
    const auto* own = dynamic_cast<const Error*>(&error);
    remark = error.what();
    status = own != nullptr && own->code() != 0 ? own->code() : EIO;
  }
  return write(STDERR_FILENO, remark.data(), remark.size()) < 0 ? EIO : status;
}

}  // namespace cordon
