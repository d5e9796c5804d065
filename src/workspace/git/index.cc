#include "workspace/git/index.h"

#include <algorithm>

#include "base/codec.h"
#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "workspace/git/layout.h"

namespace cordon::workspace {
namespace {

constexpr size_t kStatBytes = 40;
constexpr size_t kModeOffset = 24;
constexpr uint16_t kHasExtendedFlags = 0x4000;
constexpr uint16_t kNameLengthBits = 0xfff;
constexpr size_t kMaxPathLength = 16 << 10;

class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  std::string_view take(size_t count) {
    if (count > rest_.size()) fail("the index is cut short");
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }

  uint32_t number(size_t bytes) {
    uint32_t value = 0;
    for (const char byte : take(bytes)) value = value << 8 | static_cast<unsigned char>(byte);
    return value;
  }

  // Git's offset varint, in which each continuation byte also adds one.
  size_t variable_number() {
    uint32_t byte = number(1);
    size_t value = byte & 0x7f;
    while ((byte & 0x80) != 0 && value < kMaxPathLength) {
      byte = number(1);
      value = (value + 1) << 7 | (byte & 0x7f);
    }
    return value;
  }

  std::string_view until_nul() {
    const std::string_view text = take(rest_.find('\0'));
    take(1);
    return text;
  }

  [[nodiscard]] size_t left() const { return rest_.size(); }

 private:
  std::string_view rest_;
};

void put(std::string& bytes, size_t value, int count) {
  while (count-- > 0) bytes += static_cast<char>(value >> (8 * count));
}

GitIndex parse_with(std::string_view bytes, size_t hash_bytes) {
  Cursor cursor(bytes);
  const bool is_index = cursor.take(4) == "DIRC";
  const uint32_t version = cursor.number(4);
  if (!is_index || version < 2 || version > 4) fail("not an index");
  GitIndex index{hash_bytes};
  std::string path;
  size_t path_bytes = 0;
  for (uint32_t count = cursor.number(4); count > 0; --count) {
    const size_t start = cursor.left();
    GitIndex::Entry entry{std::string(cursor.take(kStatBytes + hash_bytes))};
    const uint32_t flags = cursor.number(2);
    entry.flags = flags & ~(kHasExtendedFlags | kNameLengthBits);
    entry.extended_flags = (flags & kHasExtendedFlags) != 0 ? cursor.number(2) : 0;
    const size_t dropped = version == 4 ? cursor.variable_number() : path.size();
    if (dropped > path.size()) fail("a name's prefix is too long");
    path.resize(path.size() - dropped);
    path += cursor.until_nul();
    path_bytes += path.size();
    if (std::min<size_t>(path.size(), kNameLengthBits) != (flags & kNameLengthBits) ||
        path_bytes > kMaxIndexBytes) {
      fail("a name has the wrong length");
    }
    if (version != 4) cursor.take((8 - (start - cursor.left()) % 8) % 8);
    entry.path = path;
    index.entries.push_back(std::move(entry));
  }
  while (cursor.left() != hash_bytes) {
    const std::string name(cursor.take(4));
    index.extensions.push_back({name, std::string(cursor.take(cursor.number(4)))});
  }
  return index;
}

}  // namespace

// The index does not record its hash algorithm, but it parses only with the right hash length.
std::optional<GitIndex> GitIndex::parse(std::string_view bytes) {
  for (const size_t hash_bytes : {kSha1Bytes, kSha256Bytes}) {
    try {
      return parse_with(bytes, hash_bytes);
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

std::string GitIndex::serialize() const {
  const auto is_extended = [](const Entry& entry) { return entry.extended_flags != 0; };
  std::string bytes = "DIRC";
  put(bytes, std::ranges::any_of(entries, is_extended) ? 3 : 2, 4);
  put(bytes, entries.size(), 4);
  for (const Entry& entry : entries) {
    const size_t start = bytes.size();
    bytes += entry.stat_and_id;
    put(bytes,
        entry.flags | (is_extended(entry) ? kHasExtendedFlags : 0) |
            std::min<size_t>(entry.path.size(), kNameLengthBits),
        2);
    if (is_extended(entry)) put(bytes, entry.extended_flags, 2);
    bytes += entry.path;
    bytes.append(8 - (bytes.size() - start) % 8, '\0');
  }
  for (const Extension& extension : extensions) {
    // These extensions contain file offsets, which would now be wrong. Both are optional.
    if (extension.name == "EOIE" || extension.name == "IEOT") continue;
    bytes += extension.name;
    put(bytes, extension.content.size(), 4);
    bytes += extension.content;
  }
  return bytes + Digest(hash_bytes).add(bytes).finish();
}

// The fields are ctime and mtime with their nanoseconds, device, inode, mode, uid, gid and size.
bool GitIndex::Entry::has_stamp(const Stamp& stamp) const {
  Entry other{stat_and_id};
  other.set_stamp(stamp, {});
  const auto is_same = [&](size_t offset, size_t size) {
    return stat_and_id.compare(offset, size, other.stat_and_id, offset, size) == 0;
  };
  return is_same(0, 16) && is_same(20, 4) && is_same(36, 4);
}

void GitIndex::Entry::set_stamp(const Stamp& stamp, Owner owner) {
  constexpr int64_t kSecond = 1'000'000'000;
  std::string fields;
  for (const int64_t time : {stamp.changed, stamp.modified}) {
    put(fields, time / kSecond, 4);
    put(fields, time % kSecond, 4);
  }
  fields.append(stat_and_id, fields.size(), 4);
  put(fields, stamp.inode, 4);
  fields.append(stat_and_id, kModeOffset, 4);
  for (const uint64_t number : {uint64_t{owner.uid}, uint64_t{owner.gid}, stamp.size})
    put(fields, number, 4);
  stat_and_id.replace(0, kStatBytes, fields);
}

uint32_t GitIndex::Entry::mode() const {
  return big_endian(std::string_view(stat_and_id).substr(kModeOffset, 4));
}

std::string_view GitIndex::Entry::id() const {
  return std::string_view(stat_and_id).substr(kStatBytes);
}

void GitIndex::drop_caches() {
  std::erase_if(extensions, [](const Extension& each) { return each.name.front() <= 'Z'; });
}

const GitIndex::Entry* GitIndex::find(std::string_view path) const {
  const auto found = std::ranges::lower_bound(entries, path, {}, &Entry::path);
  return found != entries.end() && found->path == path ? &*found : nullptr;
}

bool GitIndex::has(const Entry& entry) const {
  const auto same_path = std::ranges::equal_range(entries, entry.path, {}, &Entry::path);
  return std::ranges::any_of(same_path, [&](const Entry& own) {
    return own.mode() == entry.mode() && own.id() == entry.id();
  });
}

bool GitIndex::is_split() const {
  return std::ranges::count(extensions, "link", &Extension::name) > 0;
}

std::string GitIndex::staged_fingerprint() const {
  std::string staged;
  for (const Entry& entry : entries) {
    staged.append(entry.stat_and_id, kModeOffset, 4).append(entry.stat_and_id, kStatBytes);
    encode(staged, entry.flags);
    encode(staged, entry.extended_flags);
    encode(staged, entry.path);
  }
  // Extensions whose names start with a capital letter are optional caches.
  for (const Extension& extension : extensions) {
    if (extension.name.front() > 'Z') staged += extension.name + extension.content;
  }
  return fingerprint_of(staged);
}

std::string fingerprint_version(TreeReader& tree, const std::string& path, bool is_index) {
  const auto index =
      is_index ? GitIndex::parse(tree.read(path, kMaxIndexBytes).value_or("")) : std::nullopt;
  return index ? index->staged_fingerprint() : fingerprint(tree.open(path));
}

bool is_index_path(std::string_view path, bool within_git_directory) {
  return base_name(path) == "index" && (within_git_directory || git_directory_around(path));
}

}  // namespace cordon::workspace
