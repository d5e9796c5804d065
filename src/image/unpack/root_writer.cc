#include "image/unpack/root_writer.h"

#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "base/error.h"
#include "base/text.h"
#include "policy/units.h"
#include "sys/tree.h"

namespace cordon::image {
namespace {

constexpr std::string_view kWhiteout = ".wh.";
constexpr std::string_view kOpaque = ".wh..wh..opq";
constexpr uint64_t kBytesForAnEntry = 4096;

std::string path_in_root(const char* written) {
  if (written == nullptr) fail("an entry has no name that can be read");
  std::string path;
  int depth = 0;
  for (const std::string_view name : split(written, '/')) {
    if (name == "..") fail("the entry {} leads out of the image", written);
    if (name == ".") continue;
    path = join(path, name);
    check_depth(++depth, path);
  }
  if (path.size() >= PATH_MAX - 1)
    fail("the name of the entry {} is too long", path.substr(0, 100));
  return path;
}

void set_time(archive_entry* entry, FdRef directory, const std::string& name) {
  const timespec time{archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
  const std::array<timespec, 2> times = {time, time};
  utimensat(directory.get(), name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

}  // namespace

void check_archive(archive* source, long status) {
  if (status >= ARCHIVE_OK || status == ARCHIVE_WARN) return;
  const char* message = archive_error_string(source);
  throw Error(message != nullptr ? message : "the archive is damaged");
}

void SizeBudget::charge(uint64_t bytes) {
  if (bytes > limit_ - spent_)
    fail("it unpacks to more than {}; --max-size raises that limit", policy::format_size(limit_));
  spent_ += bytes;
}

void RootWriter::add_mount_points() {
  make_directory(root_, "etc", 0755);
  const Fd settings = try_open_beneath(root_, "etc", O_PATH | O_DIRECTORY);
  for (const char* name : {"hosts", "hostname", "resolv.conf"}) {
    if (!settings || S_ISREG(stat_entry(settings, name).value_or(Stat{}).st_mode)) continue;
    remove_tree(settings, name);
    create_file(settings, name, "", 0644);
  }
}

std::string RootWriter::hash() { return to_hex(digest_.finish()); }

void RootWriter::add_layer(archive* source, bool is_on_disk) {
  in_layer_.clear();
  for (archive_entry* entry = nullptr;;) {
    const int status = archive_read_next_header(source, &entry);
    if (status == ARCHIVE_EOF) return;
    check_archive(source, status);
    if (is_on_disk) archive_read_disk_descend(source);
    add(source, entry);
  }
}

// A layer may write through a symlink from an earlier layer, such as /lib, so symlinks are
// followed, with RESOLVE_IN_ROOT.
Fd RootWriter::directory_at(std::string_view path) {
  if (Fd directory = try_open_in_root(root_, path, kOpenDirectory)) return directory;
  if (errno != ENOENT) fail_errno("unpack into {}", path);
  const Fd above = directory_at(parent_of(path));
  budget_.charge(kBytesForAnEntry);
  if (!make_directory(above, std::string(base_name(path)), 0755))
    fail("cannot unpack into {}, a link that leads nowhere", path);
  return open_beneath(above, base_name(path), kOpenDirectory);
}

// A whiteout removes only what earlier layers wrote, wherever it comes among this layer's entries.
void RootWriter::white_out(FdRef directory, std::string_view directory_path,
                           const std::string& name) {
  const std::string path = join(directory_path, name);
  if (!in_layer_.contains(path)) return remove_tree(directory, name);
  const Fd inner = try_open_beneath(directory, name, kOpenDirectory);
  for (const DirectoryEntry& entry : inner ? list_directory(inner) : std::vector<DirectoryEntry>())
    white_out(inner, path, entry.name);
}

void RootWriter::add(archive* source, archive_entry* entry) {
  const std::string path = path_in_root(archive_entry_pathname(entry));
  const mode_t type = archive_entry_filetype(entry);
  const mode_t mode = archive_entry_perm(entry) & (ACCESSPERMS | S_ISVTX);
  const char* hard_link = archive_entry_hardlink(entry);
  const char* link = hard_link != nullptr ? hard_link : archive_entry_symlink(entry);
  const auto size = static_cast<uint64_t>(archive_entry_size(entry));
  budget_.charge(kBytesForAnEntry);
  budget_.charge(type == S_IFDIR ? 0 : size);
  digest_.add(fmt::format("{}{}{:o} {} {}{}", path, '\0', type | mode, type == S_IFREG ? size : 0,
                          link != nullptr ? link : "", '\0'));
  if (path.empty()) return;

  const Fd directory = directory_at(parent_of(path));
  const std::string name(base_name(path));
  for (std::string_view above = parent_of(path); !above.empty() && in_layer_.emplace(above).second;)
    above = parent_of(above);
  if (name == kOpaque) {
    for (const DirectoryEntry& each : list_directory(directory))
      white_out(directory, parent_of(path), each.name);
    return;
  }
  if (name.starts_with(kWhiteout)) {
    const std::string hidden = name.substr(kWhiteout.size());
    if (hidden.empty() || hidden == "." || hidden == "..")
      fail("the entry {} leads out of the image", path);
    return white_out(directory, parent_of(path), hidden);
  }
  in_layer_.insert(path);
  if (hard_link != nullptr && path_in_root(hard_link) == path) return;
  const std::optional<Stat> present = try_stat(directory, name);
  if (present && (type != S_IFDIR || !S_ISDIR(present->st_mode))) remove_tree(directory, name);

  if (hard_link != nullptr) return add_hard_link(hard_link, directory, name);
  if (type == S_IFDIR) {
    make_directory(directory, name, S_IRWXU);
    set_mode(open_beneath(directory, name, kOpenDirectory), mode | S_IRWXU, path);
  } else if (type == S_IFLNK && link != nullptr) {
    check(symlinkat(link, directory.get(), name.c_str()), "unpack {}", path);
  } else if (type == S_IFREG) {
    add_file(source, entry, directory, name);
    bytes_ += size;
  }
  set_time(entry, directory, name);
}

void RootWriter::add_file(archive* source, archive_entry* entry, FdRef directory,
                          const std::string& name) {
  const Fd file = open_file(directory, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
  const int64_t size = archive_entry_size(entry);
  for (;;) {
    const void* block = nullptr;
    size_t length = 0;
    int64_t offset = 0;
    const int status = archive_read_data_block(source, &block, &length, &offset);
    if (status == ARCHIVE_EOF) break;
    check_archive(source, status);
    if (offset < 0 || offset > size || length > static_cast<uint64_t>(size - offset))
      fail("{} is longer than its header says", name);
    const std::string_view bytes(static_cast<const char*>(block), length);
    if (lseek(file.get(), 0, SEEK_CUR) != offset)
      digest_.add(fmt::format("{}{}{}", '\0', offset, '\0'));
    check(lseek(file.get(), offset, SEEK_SET), "unpack {}", name);
    write_all(file, bytes, name);
    digest_.add(bytes);
  }
  check(ftruncate(file.get(), size), "unpack {}", name);
  // overlayfs reads lower files with the owner's credentials, so the owner needs read permission.
  set_mode(file, (archive_entry_perm(entry) & ACCESSPERMS) | S_IRUSR, name);
}

void RootWriter::add_hard_link(const char* target, FdRef directory, const std::string& name) {
  const std::string path = path_in_root(target);
  const Fd above = try_open_in_root(root_, parent_of(path), O_PATH | O_DIRECTORY);
  if (above && linkat(above.get(), std::string(base_name(path)).c_str(), directory.get(),
                      name.c_str(), 0) == 0)
    return;
  // The target may be a device node, which was skipped.
  if (errno != ENOENT || !in_layer_.contains(path)) fail_errno("link {} to {}", name, target);
}

}  // namespace cordon::image
