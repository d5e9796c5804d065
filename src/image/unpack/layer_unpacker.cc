#include "image/unpack/layer_unpacker.h"

#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "base/text.h"
#include "policy/units.h"
#include "sys/tree.h"

namespace cordon::image {
namespace {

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

Attributes attributes_of(archive_entry* entry, bool is_on_disk) {
  const auto id = [&](int64_t written, uint32_t own) {
    if (written < 0 || written >= UINT32_MAX)
      fail("{} has the id {}, which is out of range", archive_entry_pathname(entry), written);
    return is_on_disk && written == own ? 0 : static_cast<uint32_t>(written);
  };
  Attributes attributes{
      {id(archive_entry_uid(entry), geteuid()), id(archive_entry_gid(entry), getegid())},
      archive_entry_perm(entry) & ALLPERMS};
  const char* name = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  archive_entry_xattr_reset(entry);
  while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK) {
    if (is_kept_xattr(name))
      attributes.xattrs.emplace_back(name, std::string(static_cast<const char*>(value), size));
  }
  // An archive may have each one twice, in libarchive's notation and in star's.
  std::ranges::sort(attributes.xattrs);
  attributes.xattrs.erase(std::unique(attributes.xattrs.begin(), attributes.xattrs.end()),
                          attributes.xattrs.end());
  return attributes;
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

LayerUnpacker::LayerUnpacker(LayerWriter& writer, SizeBudget& budget)
    : writer_(writer), budget_(budget) {
  writer_.on_implied_entry = [&budget](uint64_t bytes) { budget.charge(kBytesForAnEntry + bytes); };
}

std::string LayerUnpacker::hash() { return to_hex(digest_.finish()); }

void LayerUnpacker::note(std::string_view bytes) {
  if (is_hashed_) digest_.add(bytes);
}

void LayerUnpacker::add_all(archive* source, bool is_on_disk) {
  for (archive_entry* entry = nullptr;; ++entries_) {
    const int status = archive_read_next_header(source, &entry);
    if (status == ARCHIVE_EOF) return;
    check_archive(source, status);
    if (is_on_disk) archive_read_disk_descend(source);
    add(source, entry, is_on_disk);
  }
}

void LayerUnpacker::add(archive* source, archive_entry* entry, bool is_on_disk) {
  const std::string path = path_in_root(archive_entry_pathname(entry));
  const mode_t type = archive_entry_filetype(entry);
  const Attributes attributes = attributes_of(entry, is_on_disk);
  const char* hard_link = archive_entry_hardlink(entry);
  const char* link = hard_link != nullptr ? hard_link : archive_entry_symlink(entry);
  const auto size = static_cast<uint64_t>(archive_entry_size(entry));
  const timespec modified{archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
  budget_.charge(kBytesForAnEntry);
  budget_.charge(type == S_IFDIR ? 0 : size);
  note(fmt::format("{}{}{:o} {}:{} {} {} {}{}", path, '\0', type | attributes.mode,
                   attributes.owner.uid, attributes.owner.gid, attributes.xattrs.size(),
                   type == S_IFREG ? size : 0, link != nullptr ? link : "", '\0'));
  for (const auto& [name, value] : attributes.xattrs) {
    budget_.charge(name.size() + value.size());
    note(fmt::format("{}{}{} {}", name, '\0', value.size(), value));
  }
  if (path.empty()) return;

  const std::string_view name = base_name(path);
  if (name == kOpaque) return writer_.remove_lower_contents(parent_of(path));
  if (name.starts_with(kWhiteoutPrefix)) {
    const std::string_view hidden = name.substr(kWhiteoutPrefix.size());
    if (hidden.empty() || hidden == "." || hidden == "..")
      fail("the entry {} leads out of the image", path);
    return writer_.remove_lower(join(parent_of(path), hidden));
  }
  if (hard_link != nullptr) {
    const std::string target = path_in_root(hard_link);
    if (writer_.add_hard_link(path, target)) return;
    if (!left_out_.contains(target)) fail("cannot link {} to {}, which is missing", path, target);
    writer_.remove(path);
  } else if (type == S_IFDIR) {
    writer_.add_directory(path, attributes, modified);
  } else if (type == S_IFLNK && link != nullptr) {
    writer_.add_symlink(path, link, attributes.owner, modified);
  } else if (type == S_IFREG) {
    writer_.add_file(path, attributes, modified,
                     [&](FdRef file) { write_content(source, entry, file, path); });
  } else {
    left_out_.insert(path);
    writer_.remove(path);
  }
}

void LayerUnpacker::write_content(archive* source, archive_entry* entry, FdRef file,
                                  const std::string& path) {
  const int64_t size = archive_entry_size(entry);
  int64_t end = 0;
  for (;;) {
    const void* block = nullptr;
    size_t length = 0;
    int64_t offset = 0;
    const int status = archive_read_data_block(source, &block, &length, &offset);
    if (status == ARCHIVE_EOF) break;
    check_archive(source, status);
    if (offset < 0 || offset > size || length > static_cast<uint64_t>(size - offset))
      fail("{} is longer than its header says", path);
    if (offset != end) {
      note(fmt::format("{}{}{}", '\0', offset, '\0'));
      check(lseek(file.get(), offset, SEEK_SET), "unpack {}", path);
    }
    const std::string_view bytes(static_cast<const char*>(block), length);
    write_all(file, bytes, path);
    note(bytes);
    end = offset + static_cast<int64_t>(length);
  }
  if (end != size) check(ftruncate(file.get(), size), "unpack {}", path);
}

}  // namespace cordon::image
