#include "protocol/archive_stream.h"

#include <unistd.h>

#include <cstdio>

#include "base/codec.h"
#include "base/framing.h"
#include "base/path.h"
#include "sys/tree.h"

namespace cordon::protocol {
namespace {

constexpr size_t kMaxChunkSize = 64 << 10;
constexpr std::string_view kSubject = "the copied data";

// The header of one entry. A file's chunks or a directory's items follow it, and then an empty
// chunk.
struct Item {
  std::string name;
  uint32_t mode = 0;
  std::string link;
  static auto fields(auto& self) { return std::tie(self.name, self.mode, self.link); }
};

void write_chunk(FdRef output, std::string_view bytes) {
  write_all(output, frame_bytes(bytes), kSubject);
}

std::string read_chunk(FdRef input) {
  return read_frame(input, kMaxChunkSize, kSubject, kArchiveCutShort);
}

size_t pack(FdRef directory, const std::string& name, const std::string& path, FdRef output,
            int depth, bool (*is_left_out)(FdRef)) {
  check_depth(depth, path);
  const std::optional<Stat> status = try_stat(directory, name);
  if (!status) fail_errno("copy {}", path);
  const mode_t mode = status->st_mode;
  if (S_ISLNK(mode)) {
    write_chunk(output, encoded(Item{name, mode, read_link(directory, name)}));
    return 0;
  }
  if (!S_ISDIR(mode) && !S_ISREG(mode) && depth == 0)
    fail("{} is no file, directory or link", path);
  if (!S_ISDIR(mode) && !S_ISREG(mode)) return 1;
  const Fd source = try_open(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
  if (!source) fail_errno("copy {}", path);
  if (is_left_out != nullptr && is_left_out(source)) {
    if (depth == 0) fail("{} is hidden", path);
    return 1;
  }
  write_chunk(output, encoded(Item{name, mode}));
  size_t left_out = 0;
  if (S_ISDIR(mode)) {
    for (const DirectoryEntry& entry : list_directory(source))
      left_out += pack(source, entry.name, join(path, entry.name), output, depth + 1, is_left_out);
  } else {
    std::string buffer(kMaxChunkSize, '\0');
    for (std::string_view chunk; !(chunk = read_up_to(source, buffer)).empty();)
      write_chunk(output, chunk);
  }
  write_chunk(output, {});
  return left_out;
}

// All-zero chunks become holes; otherwise copying a sparse file could fill the disk.
void write_content(FdRef input, FdRef file, const std::string& path) {
  off_t size = 0;
  for (std::string chunk; !(chunk = read_chunk(input)).empty(); size += std::ssize(chunk)) {
    if (chunk.find_first_not_of('\0') == std::string::npos) continue;
    check(lseek(file.get(), size, SEEK_SET), "write {}", path);
    write_all(file, chunk, path);
  }
  check(ftruncate(file.get(), size), "write {}", path);
}

// Writes a temporary file and renames it, so an existing file stays intact until the new one is
// complete.
void replace_with(FdRef input, const Item& item, FdRef directory, const std::string& name,
                  const std::string& path) {
  const mode_t present = try_stat(directory, name).value_or(Stat{}).st_mode;
  if (present != 0 && !S_ISREG(present) && !S_ISLNK(present))
    fail("cannot replace {}, which is no plain file", path);
  const std::string draft = fmt::format(".cordon-copy.{}", getpid());
  unlinkat(directory.get(), draft.c_str(), 0);
  try {
    if (S_ISLNK(item.mode)) {
      check(symlinkat(item.link.c_str(), directory.get(), draft.c_str()), "write {}", path);
    } else {
      const Fd file =
          try_open(directory, draft, O_WRONLY | O_CREAT | O_EXCL, item.mode & ACCESSPERMS);
      if (!file) fail_errno("write {}", path);
      if (S_ISREG(present)) set_mode(file, present & ACCESSPERMS, path);
      write_content(input, file, path);
    }
    check(renameat(directory.get(), draft.c_str(), directory.get(), name.c_str()), "write {}",
          path);
  } catch (const Error&) {
    unlinkat(directory.get(), draft.c_str(), 0);
    throw;
  }
}

void unpack(FdRef input, const Item& item, FdRef directory, const std::string& name,
            const std::string& path, int depth, const ArchivePathCheck& check_path) {
  check_depth(depth, path);
  if (S_ISREG(item.mode) || S_ISLNK(item.mode)) {
    if (check_path) check_path(path);
    return replace_with(input, item, directory, name, path);
  }
  if (!S_ISDIR(item.mode)) fail("{} is malformed", kSubject);
  if (mkdirat(directory.get(), name.c_str(), (item.mode & ACCESSPERMS) | S_IRWXU) < 0 &&
      errno != EEXIST)
    fail_errno("make the directory {}", path);
  const Fd inner = try_open(directory, name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
  if (!inner) fail("cannot copy a directory to {}, which is not one", path);
  for (std::string chunk; !(chunk = read_chunk(input)).empty();) {
    const auto next = decoded<Item>(chunk, kSubject);
    if (next.name.empty() || next.name == "." || next.name == ".." ||
        next.name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
      fail("{} is malformed", kSubject);
    }
    unpack(input, next, inner, next.name, join(path, next.name), depth + 1, check_path);
  }
}

}  // namespace

size_t pack_archive_stream(const std::string& path, FdRef output, bool (*is_left_out)(FdRef file)) {
  return pack(kCurrentDirectory, path, path, output, 0, is_left_out);
}

void unpack_archive_stream(FdRef input, const std::string& destination, const std::string& name,
                           const ArchivePathCheck& check_path) {
  const auto item = decoded<Item>(read_chunk(input), kSubject);
  if (const Fd directory = try_open(kCurrentDirectory, destination, O_PATH | O_DIRECTORY))
    return unpack(input, item, directory, name, join(destination, name), 0, check_path);
  // Refuse a symlink such as /dev/stdout, which must be neither replaced nor followed.
  if (try_read_link(kCurrentDirectory, destination) && !S_ISLNK(item.mode))
    fail("cannot copy to {}, which is a link", destination);
  std::string_view path = destination;
  while (path.size() > 1 && path.ends_with('/') && S_ISDIR(item.mode)) path.remove_suffix(1);
  const Fd directory =
      try_open(kCurrentDirectory, join(parent_of(path), "."), O_PATH | O_DIRECTORY);
  if (!directory) fail_errno("copy to {}", destination);
  unpack(input, item, directory, std::string(base_name(path)), destination, 0, check_path);
}

}  // namespace cordon::protocol
