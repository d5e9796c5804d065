#include "sys/files.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/error.h"
#include "base/path.h"

namespace cordon {
inline namespace sys {
namespace {

Fd open_resolving(FdRef directory, const std::string& path, int flags, mode_t mode,
                  uint64_t resolve) {
  open_how how{static_cast<uint64_t>(flags | O_CLOEXEC), mode, resolve};
  // The kernel answers EAGAIN when a rename or a mount elsewhere raced with the lookup.
  constexpr int kAttempts = 32;
  for (int attempt = 1;; ++attempt) {
    Fd fd(syscall(SYS_openat2, directory.get(), path.c_str(), &how, sizeof how));
    if (fd || errno != EAGAIN || attempt == kAttempts) return fd;
  }
}

// Emulates openat2 one path component at a time. The guest needs this when its seccomp filter must
// see each new file's mode, and so fails openat2 with ENOSYS.
Fd open_by_steps(FdRef directory, std::string_view path, int flags, mode_t mode) {
  for (Fd step;; directory = step) {
    const std::string name(path.substr(0, path.find('/')));
    const bool is_last = name.size() == path.size();
    errno = EXDEV;
    if (name.empty() || name == "..") return {};
    const std::optional<Stat> status = try_stat(directory, name);
    errno = ELOOP;
    const bool takes_link = is_last && (flags & O_NOFOLLOW) != 0;
    if (status && S_ISLNK(status->st_mode) && !takes_link) return {};
    step = try_open(directory, name, O_NOFOLLOW | (is_last ? flags : O_PATH | O_DIRECTORY), mode);
    if (is_last || !step) return step;
    path.remove_prefix(name.size() + 1);
  }
}

Fd open_part(FdRef directory, const std::string& path, int flags, mode_t mode) {
  Fd fd = open_resolving(directory, path, flags, mode, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
  return fd || errno != ENOSYS ? std::move(fd) : open_by_steps(directory, path, flags, mode);
}

}  // namespace

Fd try_open(FdRef directory, const std::string& path, int flags, mode_t mode) {
  // NOLINTNEXTLINE(clang-analyzer-unix.StdCLibraryFunctions): an empty directory gives EBADF
  return Fd(openat(directory.get(), path.c_str(), flags | O_CLOEXEC, mode));
}

Fd open_file(FdRef directory, const std::string& path, int flags, mode_t mode) {
  Fd fd = try_open(directory, path, flags, mode);
  if (!fd) fail_errno("open {}", path);
  return fd;
}

Fd try_open_beneath(FdRef directory, std::string_view path, int flags, mode_t mode) {
  Fd step;
  while (path.size() >= PATH_MAX) {
    const size_t slash = path.rfind('/', PATH_MAX - 1);
    step = open_part(directory, std::string(path.substr(0, slash)), O_PATH, 0);
    if (!step) return step;
    directory = step;
    path.remove_prefix(slash + 1);
  }
  return open_part(directory, path.empty() ? "." : std::string(path), flags, mode);
}

Fd open_beneath(FdRef directory, std::string_view path, int flags, mode_t mode) {
  Fd fd = try_open_beneath(directory, path, flags, mode);
  if (!fd) fail_errno("open {}", path);
  return fd;
}

Fd try_open_in_root(FdRef root, std::string_view path, int flags) {
  return open_resolving(root, join("/", path), flags, 0, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
}

Fd open_without_links(const std::string& absolute_path, int flags) {
  Fd fd = open_resolving(kCurrentDirectory, absolute_path, flags, 0, RESOLVE_NO_SYMLINKS);
  if (!fd) fail_errno("open {}", absolute_path);
  return fd;
}

Stat stat_of(FdRef fd) {
  Stat status{};
  check(fstat(fd.get(), &status), "examine an open file");
  return status;
}

std::optional<Stat> try_stat(FdRef directory, const std::string& path) {
  Stat status{};
  if (fstatat(directory.get(), path.c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0) return std::nullopt;
  return status;
}

std::optional<Stat> stat_entry(FdRef directory, const std::string& path) {
  std::optional<Stat> status = try_stat(directory, path);
  if (!status && errno != ENOENT && errno != ENOTDIR) fail_errno("examine {}", path);
  return status;
}

std::optional<std::string> try_read_link(FdRef directory, const std::string& path) {
  std::array<char, PATH_MAX> target;
  const ssize_t length = readlinkat(directory.get(), path.c_str(), target.data(), target.size());
  if (length < 0) return std::nullopt;
  return std::string(target.data(), length);
}

std::string read_link(FdRef directory, const std::string& path) {
  std::optional<std::string> target = try_read_link(directory, path);
  if (!target) fail_errno("read the link {}", path);
  return *target;
}

std::optional<std::string> try_read_file(FdRef directory, const std::string& path) {
  const Fd file = try_open(directory, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (!file) return std::nullopt;
  try {
    const mode_t mode = stat_of(file).st_mode;
    if (S_ISREG(mode)) return read_all(file);
    errno = S_ISDIR(mode) ? EISDIR : EINVAL;
  } catch (const Error& error) {
    errno = error.code();
  }
  return std::nullopt;
}

std::string read_file(FdRef directory, const std::string& path) {
  std::optional<std::string> content = try_read_file(directory, path);
  if (!content) fail_errno("read {}", path);
  return std::move(*content);
}

void write_setting(FdRef directory, const std::string& path, std::string_view value) {
  write_all(open_file(directory, path, O_WRONLY), value, path);
}

void create_file(FdRef directory, const std::string& name, std::string_view content, mode_t mode) {
  write_all(open_file(directory, name, O_WRONLY | O_CREAT | O_EXCL, mode), content, name);
}

void replace_file(FdRef directory, const std::string& name, std::string_view content) {
  const std::string draft = name + ".new";
  remove_file(directory, draft);
  try {
    create_file(directory, draft, content, 0600);
    check(renameat(directory.get(), draft.c_str(), directory.get(), name.c_str()), "replace {}",
          name);
  } catch (const Error&) {
    unlinkat(directory.get(), draft.c_str(), 0);
    throw;
  }
}

void replace_file_durably(FdRef directory, const std::string& name, std::string_view content) {
  const std::string draft = name + ".new";
  remove_file(directory, draft);
  create_file(directory, draft, content, 0600);
  check(fsync(open_file(directory, draft, O_RDONLY).get()), "flush {}", name);
  check(renameat(directory.get(), draft.c_str(), directory.get(), name.c_str()), "write {}", name);
  check(fsync(directory.get()), "flush {}", name);
}

void remove_file(FdRef directory, const std::string& name) {
  if (unlinkat(directory.get(), name.c_str(), 0) < 0 && errno != ENOENT)
    fail_errno("remove {}", name);
}

void lock_exclusively(FdRef file, std::string_view subject) {
  check(retry([&] { return flock(file.get(), LOCK_EX); }), "lock {}", subject);
}

bool make_directory(FdRef directory, const std::string& name, mode_t mode) {
  if (mkdirat(directory.get(), name.c_str(), mode) == 0) return true;
  if (errno != EEXIST) fail_errno("make the directory {}", name);
  return false;
}

void make_directories(const std::string& path, mode_t mode) {
  if (try_stat(kCurrentDirectory, path)) return;
  if (errno == ENOENT && !parent_of(path).empty())
    make_directories(std::string(parent_of(path)), mode);
  make_directory(kCurrentDirectory, path, mode);
}

void set_owner(FdRef directory, const std::string& name, Owner owner) {
  check(fchownat(directory.get(), name.c_str(), owner.uid, owner.gid,
                 AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH),
        "set the owner of {}", name);
}

void set_mode(FdRef fd, mode_t mode, std::string_view subject) {
  if (fchmod(fd.get(), mode & ALLPERMS) == 0) return;
  if (errno == EBADF && chmod(path_of(fd).c_str(), mode & ALLPERMS) == 0) return;
  fail_errno("set the mode of {}", subject);
}

std::vector<DirectoryEntry> list_directory(FdRef directory, size_t limit) {
  std::vector<DirectoryEntry> entries;
  alignas(dirent64) std::array<char, 4096> buffer;
  check(lseek(directory.get(), 0, SEEK_SET), "list a directory");
  while (entries.size() < limit) {
    const ssize_t size =
        check(getdents64(directory.get(), buffer.data(), buffer.size()), "list a directory");
    if (size == 0) break;
    for (ssize_t offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&buffer.at(offset));
      offset += entry->d_reclen;
      const std::string name = entry->d_name;
      if (name == "." || name == "..") continue;
      mode_t type = DTTOIF(entry->d_type);
      if (entry->d_type == DT_UNKNOWN) type = try_stat(directory, name).value_or(Stat{}).st_mode;
      entries.push_back({name, type & S_IFMT});
    }
  }
  if (entries.size() > limit) entries.resize(limit);
  std::sort(entries.begin(), entries.end(),
            [](const DirectoryEntry& left, const DirectoryEntry& right) {
              return left.name < right.name;
            });
  return entries;
}

void overwrite_file(FdRef directory, const std::string& path, std::string_view content) {
  const Fd file = open_file(directory, path, O_WRONLY | O_CREAT, 0600);
  write_all(file, content, path);
  check(ftruncate(file.get(), std::ssize(content)), "write {}", path);
}

}  // namespace sys
}  // namespace cordon
