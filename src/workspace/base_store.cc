#include "workspace/base_store.h"

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "base/text.h"
#include "sys/debug_log.h"
#include "sys/mapped_file.h"
#include "workspace/git/layout.h"

namespace cordon::workspace {
namespace {

constexpr std::string_view kBaseIndexPrefix = "index-";

// A segment is a sequence of these, each followed by its bytes. The last one may be cut short.
struct BaseHeader {
  std::array<char, 16> fingerprint{};
  uint32_t size = 0;
  uint32_t is_blob = 0;
};

std::string base_index_name(const ManifestEntry& entry) {
  return std::string(kBaseIndexPrefix) +
         to_hex({entry.fingerprint.data(), entry.fingerprint.size()});
}

// The newest few stay too, as the stored manifest may still need them.
void drop_old_indexes(const StagedTree& tree) {
  constexpr size_t kSpareIndexes = 3;
  std::vector<std::pair<int64_t, std::string>> stored;
  for (DirectoryEntry& entry : list_directory(tree.storage())) {
    if (entry.name.starts_with(kBaseIndexPrefix))
      stored.emplace_back(Stamp::of(try_stat(tree.storage(), entry.name)).changed,
                          std::move(entry.name));
  }
  if (stored.size() <= 2 * kSpareIndexes) return;
  std::set<std::string> needed;
  for (const Manifest::Row& row : tree.manifest().rows()) {
    if (base_name(tree.manifest().path_of(row)) == "index")
      needed.insert(base_index_name(row.entry));
  }
  std::erase_if(stored, [&](const auto& each) { return needed.contains(each.second); });
  std::ranges::sort(stored, std::greater());
  for (size_t index = kSpareIndexes; index < stored.size(); ++index)
    remove_file(tree.storage(), stored[index].second);
}

void for_each_base(std::string_view segment,
                   const std::function<void(std::string_view fingerprint, bool is_blob,
                                            std::string_view bytes)>& visit) {
  for (BaseHeader header; segment.size() >= sizeof header;) {
    std::memcpy(&header, segment.data(), sizeof header);
    if (header.size > segment.size() - sizeof header) return;
    visit(segment.substr(0, header.fingerprint.size()), header.is_blob != 0,
          segment.substr(sizeof header, header.size));
    segment.remove_prefix(sizeof header + header.size);
  }
}

std::vector<DirectoryEntry> list_segments(const Fd& store) {
  return store ? list_directory(store) : std::vector<DirectoryEntry>();
}

}  // namespace

bool is_worth_keeping_as_base(std::string_view shown_path, std::string_view content) {
  constexpr size_t kBytesThatGitExamines = 8000;
  const std::optional<std::string_view> top = git_directory_around(shown_path);
  if (!top) return content.substr(0, kBytesThatGitExamines).find('\0') == std::string_view::npos;
  const std::string_view inner = shown_path.substr(top->size());
  const auto is_beneath = [&](const char* name) { return inner.find(name) != std::string::npos; };
  if (is_beneath("/logs/")) return inner.ends_with("/refs/stash");
  return is_beneath("/refs/") || is_beneath("/reftable/") || inner.ends_with("/HEAD") ||
         inner.ends_with("/packed-refs") || inner.ends_with("/config") ||
         inner.ends_with("/shallow") || inner.ends_with("/info/exclude");
}

void BaseWriter::add(std::string_view fingerprint, std::string_view content) {
  add_record(fingerprint, false, content);
}

void BaseWriter::add_blob(std::string_view fingerprint, std::string_view id) {
  add_record(fingerprint, true, id);
}

void BaseWriter::add_record(std::string_view fingerprint, bool is_blob, std::string_view bytes) {
  constexpr size_t kBufferBytes = 256 << 10;
  BaseHeader header{.size = static_cast<uint32_t>(bytes.size()), .is_blob = is_blob ? 1U : 0U};
  fingerprint.copy(header.fingerprint.data(), header.fingerprint.size());
  pending_.append(reinterpret_cast<const char*>(&header), sizeof header).append(bytes);
  if (pending_.size() >= kBufferBytes) flush();
}

bool BaseWriter::flush() noexcept {
  try {
    if (!pending_.empty() && !has_failed_) {
      if (!segment_) {
        make_directory(storage_, kBaseStore, S_IRWXU);
        segment_ =
            open_file(storage_, join(kBaseStore, random_hex(8)), O_WRONLY | O_CREAT | O_EXCL, 0600);
      }
      write_all(segment_, pending_, "the bases of merges");
    }
  } catch (const std::exception& error) {
    debug("{}", error.what());
    has_failed_ = true;
  }
  pending_.clear();
  return !has_failed_;
}

std::map<std::string, StoredBase> find_stored_bases(const StagedTree& tree,
                                                    const std::set<std::string>& fingerprints) {
  const std::unordered_set<std::string_view> wanted(fingerprints.begin(), fingerprints.end());
  std::map<std::string, StoredBase> found;
  const Fd store = wanted.empty() ? Fd() : try_open(tree.storage(), kBaseStore, kOpenDirectory);
  for (const DirectoryEntry& entry : list_segments(store)) {
    const Fd segment = try_open(store, entry.name, O_RDONLY);
    if (!segment) continue;
    for_each_base(MappedFile(segment, "the bases of merges").bytes(),
                  [&](std::string_view fingerprint, bool is_blob, std::string_view bytes) {
                    if (!wanted.contains(fingerprint)) return;
                    StoredBase base{is_blob, std::string(bytes)};
                    if (is_blob) {
                      found.try_emplace(std::string(fingerprint), std::move(base));
                    } else if (fingerprint_of(bytes) == fingerprint) {
                      found[std::string(fingerprint)] = std::move(base);
                    }
                  });
  }
  return found;
}

void compact_bases(const StagedTree& tree) {
  constexpr size_t kMaxSegments = 64;
  constexpr size_t kLargeSegmentBytes = 4 << 20;
  drop_old_indexes(tree);
  const Fd store = try_open(tree.storage(), kBaseStore, kOpenDirectory);
  const std::vector<DirectoryEntry> segments = list_segments(store);
  const auto is_small = [&](const DirectoryEntry& entry) {
    return std::cmp_less(try_stat(store, entry.name).value_or(Stat{}).st_size, kLargeSegmentBytes);
  };
  if (segments.size() <= kMaxSegments ||
      std::cmp_less_equal(std::ranges::count_if(segments, is_small), kMaxSegments / 2))
    return;
  std::unordered_set<std::string_view> needed;
  for (const Manifest::Row& row : tree.manifest().rows())
    needed.emplace(row.entry.fingerprint.data(), row.entry.fingerprint.size());
  std::vector<std::string> spent;
  BaseWriter writer(tree);
  for (const DirectoryEntry& entry : segments) {
    const MappedFile segment(open_file(store, entry.name, O_RDONLY), "the bases of merges");
    size_t needed_bytes = 0;
    for_each_base(segment.bytes(), [&](std::string_view fingerprint, bool, std::string_view bytes) {
      if (needed.contains(fingerprint)) needed_bytes += sizeof(BaseHeader) + bytes.size();
    });
    if (!is_small(entry) && needed_bytes > segment.bytes().size() / 2) continue;
    for_each_base(segment.bytes(),
                  [&](std::string_view fingerprint, bool is_blob, std::string_view bytes) {
                    if (!needed.contains(fingerprint)) return;
                    is_blob ? writer.add_blob(fingerprint, bytes) : writer.add(fingerprint, bytes);
                  });
    spent.push_back(entry.name);
  }
  if (!writer.flush()) return;
  for (const std::string& name : spent) remove_file(store, name);
}

void link_bases(FdRef from, FdRef to) {
  const auto link = [&](const std::string& path) {
    remove_file(to, path);
    check(linkat(from.get(), path.c_str(), to.get(), path.c_str(), 0), "link {}", path);
  };
  for (const DirectoryEntry& entry : list_directory(from)) {
    if (entry.name.starts_with(kBaseIndexPrefix)) link(entry.name);
  }
  make_directory(to, kBaseStore, S_IRWXU);
  for (const DirectoryEntry& entry : list_segments(try_open(from, kBaseStore, kOpenDirectory)))
    link(join(kBaseStore, entry.name));
}

void keep_base_index(const StagedTree& tree, const ManifestEntry& entry, std::string_view bytes,
                     bool replaces) {
  if (replaces) remove_file(tree.storage(), base_index_name(entry));
  if (!stat_entry(tree.storage(), base_index_name(entry)))
    replace_file(tree.storage(), base_index_name(entry), bytes);
}

std::optional<std::string> read_base_index(const StagedTree& tree, const std::string& path) {
  return try_read_file(tree.storage(), base_index_name(tree.manifest().at(path)));
}

}  // namespace cordon::workspace
