#include "workspace/content_store.h"

#include <cstring>
#include <set>

#include "base/path.h"
#include "base/record.h"
#include "base/text.h"
#include "sys/mapped_file.h"
#include "sys/tree.h"

namespace cordon::workspace {
namespace {

constexpr std::string_view kKeysSuffix = ".keys";
constexpr uint64_t kMaxPackedBytes = 256 << 10;
constexpr size_t kPackBufferBytes = 1 << 20;
constexpr uint64_t kInItsOwnFile = UINT64_MAX;

// A list of keys is this record's header, and then an array of these.
struct StoredKey {
  static constexpr uint8_t kVersion = 1;
  uint64_t mode = 0;
  uint64_t size = 0;
  uint64_t inode = 0;
  int64_t modified = 0;
  int64_t changed = 0;
  uint64_t offset = 0;  // in the pack, or kInItsOwnFile
};

std::string own_file_name(std::string_view id, const Stamp& stamp) {
  return fmt::format("{}.{:x}-{:x}", id, stamp.inode, stamp.changed);
}

}  // namespace

ContentStore::ContentStore(std::string path)
    : path_(std::move(path)), directory_(try_open(kCurrentDirectory, path_, kOpenDirectory)) {
  for (const DirectoryEntry& entry :
       directory_ ? list_directory(directory_) : std::vector<DirectoryEntry>()) {
    if (!entry.name.ends_with(kKeysSuffix)) continue;
    const std::string id = entry.name.substr(0, entry.name.size() - kKeysSuffix.size());
    const MappedFile list(open_file(directory_, entry.name, O_RDONLY), "a checkpoint's files");
    record_decoder<StoredKey>(list.bytes(), "a checkpoint's list of files");
    std::string_view rest =
        list.bytes().substr(std::min(record_header<StoredKey>().size(), list.bytes().size()));
    const auto pack = static_cast<uint32_t>(files_.size());
    files_.push_back(id + ".pack");
    places_.reserve(places_.size() + rest.size() / sizeof(StoredKey));
    for (StoredKey key; rest.size() >= sizeof key; rest.remove_prefix(sizeof key)) {
      std::memcpy(&key, rest.data(), sizeof key);
      const Stamp stamp{static_cast<uint32_t>(key.mode), key.size, key.inode, key.modified,
                        key.changed};
      if (key.offset != kInItsOwnFile) {
        places_.try_emplace(stamp, Place{pack, true, key.offset});
      } else if (try_stat(directory_, own_file_name(id, stamp))) {
        places_.try_emplace(stamp, Place{static_cast<uint32_t>(files_.size())});
        files_.push_back(own_file_name(id, stamp));
      }
    }
  }
}

FdRef ContentStore::directory() {
  if (directory_) return directory_;
  make_directories(path_, S_IRWXU);
  return directory_ = open_file(kCurrentDirectory, path_, kOpenDirectory);
}

bool ContentStore::add(TreeReader& tree, const std::string& path, const Stamp& stamp) {
  const FdRef parent = tree.directory(parent_of(path));
  const std::string name(base_name(path));
  const Fd file = parent.get() < 0 ? Fd()
                                   : open_own(parent, name,
                                              stamp.is_link() ? O_PATH | O_NOFOLLOW
                                                              : O_RDONLY | O_NONBLOCK | O_NOCTTY);
  const auto is_same = [&] { return file && Stamp::of(stat_of(file)) == stamp; };
  if (!is_same()) return false;
  begin_pack();
  Place place{pack_number_, true, pack_size_ + pending_.size()};
  if (stamp.is_link()) {
    pending_ += read_link(file, "");
  } else if (stamp.size <= kMaxPackedBytes && !has_attributes(file)) {
    const size_t start = pending_.size();
    pending_.resize(start + stamp.size);
    read_up_to(file, std::span(pending_).subspan(start));
  } else {
    place = {static_cast<uint32_t>(files_.size())};
    const std::string& own = files_.emplace_back(own_file_name(id_, stamp));
    const Fd copy = open_file(directory_, own, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    copy_bytes(file, copy, path);
    copy_attributes(file, copy);
    own_files_.push_back(own);
  }
  if (pending_.size() >= kPackBufferBytes) write_pending();
  if (!is_same()) return false;
  add_key(stamp, place);
  return true;
}

void ContentStore::add_content(const Stamp& stamp, std::string_view content) {
  if (has(stamp)) return;
  begin_pack();
  add_key(stamp, {pack_number_, true, pack_size_ + pending_.size()});
  pending_ += content;
  if (pending_.size() >= kPackBufferBytes) write_pending();
}

void ContentStore::begin_pack() {
  if (pack_) return;
  id_ = random_hex(8);
  pack_number_ = files_.size();
  pack_ =
      open_file(directory(), files_.emplace_back(id_ + ".pack"), O_WRONLY | O_CREAT | O_EXCL, 0600);
}

void ContentStore::add_key(const Stamp& stamp, const Place& place) {
  places_.emplace(stamp, place);
  const StoredKey key{stamp.mode,    stamp.size,
                      stamp.inode,   stamp.modified,
                      stamp.changed, place.is_packed ? place.offset : kInItsOwnFile};
  keys_.append(reinterpret_cast<const char*>(&key), sizeof key);
}

void ContentStore::write_pending() {
  write_all(pack_, pending_, "a checkpoint's files");
  pack_size_ += pending_.size();
  pending_.clear();
}

void ContentStore::commit() {
  if (!pack_) return;
  write_pending();
  check(fsync(pack_.get()), "flush a checkpoint's files");
  flush_files(directory_, own_files_);
  replace_file_durably(directory_, id_ + std::string(kKeysSuffix),
                       record_header<StoredKey>() + keys_);
  pack_.close();
  pack_size_ = 0;
  keys_.clear();
  own_files_.clear();
}

const ContentStore::Place& ContentStore::place_of(const Stamp& stamp) const {
  const auto found = places_.find(stamp);
  if (found == places_.end()) fail("{} lacks a file of the checkpoint", path_);
  return found->second;
}

std::string ContentStore::read_packed(const Stamp& stamp) const {
  const Place& place = place_of(stamp);
  std::string bytes(stamp.size, '\0');
  const Fd pack = open_file(directory_, files_[place.file], O_RDONLY);
  if (std::cmp_not_equal(
          pread(pack.get(), bytes.data(), bytes.size(), static_cast<off_t>(place.offset)),
          bytes.size()))
    fail("{} is cut short", join(path_, files_[place.file]));
  return bytes;
}

Fd ContentStore::open(const Stamp& stamp) const {
  const Place& place = place_of(stamp);
  return place.is_packed ? make_memory_file(read_packed(stamp))
                         : open_file(directory_, files_[place.file], O_RDONLY);
}

void ContentStore::extract(const Stamp& stamp, FdRef directory, const std::string& name,
                           Owner owner) const {
  const Place& place = place_of(stamp);
  const FileMetadata metadata{stamp.mode, timespec_of(stamp.modified), owner, true};
  if (place.is_packed)
    return static_cast<void>(create_leaf(directory, name, read_packed(stamp), metadata));
  copy_leaf(directory_, files_[place.file], stat_entry(directory_, files_[place.file]).value(),
            directory, name, metadata);
}

void ContentStore::sweep(const StampSet& needed) {
  if (!directory_) return;
  std::set<std::string> kept;
  for (const auto& [stamp, place] : places_) {
    if (!needed.contains(stamp) || !kept.insert(files_[place.file]).second) continue;
    const std::string id = files_[place.file].substr(0, files_[place.file].find('.'));
    kept.insert({id + std::string(kKeysSuffix), id + ".pack"});
  }
  // The lists go first, so that none names a pack that is gone.
  for (const bool of_lists : {true, false}) {
    for (const DirectoryEntry& entry : list_directory(directory_)) {
      if (!kept.contains(entry.name) && entry.name.ends_with(kKeysSuffix) == of_lists)
        remove_file(directory_, entry.name);
    }
  }
  std::erase_if(places_,
                [&](const auto& each) { return !kept.contains(files_[each.second.file]); });
}

}  // namespace cordon::workspace
