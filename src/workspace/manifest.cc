#include "workspace/manifest.h"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "base/record.h"
#include "sys/files.h"
#include "sys/mapped_file.h"
#include "workspace/tree_reader.h"

namespace cordon::workspace {
namespace {

constexpr const char* kDeltaFile = "manifest.delta";
constexpr const char* kManifestSubject = "the sandbox's manifest";
constexpr uint64_t kRareFlags = ManifestEntry::guarded | ManifestEntry::wanted |
                                ManifestEntry::racy | ManifestEntry::rename_target;

static_assert(std::endian::native == std::endian::little && sizeof(Manifest::Row) == 144);

// The rows follow at the next multiple of 8 bytes, and then the paths.
struct StoredManifest {
  static constexpr uint8_t kVersion = 1;
  ManifestHeader header;
  uint64_t flags_in_use = 0;
  std::vector<uint32_t> flagged_rows;
  uint32_t rows = 0;
  uint64_t path_bytes = 0;
  std::string checksum;

  static auto fields(auto& self) {
    return std::tie(self.header, self.flags_in_use, self.flagged_rows, self.rows, self.path_bytes,
                    self.checksum);
  }
};

struct StoredDelta {
  static constexpr uint8_t kVersion = 1;
  std::string checksum;  // of the manifest that it belongs to
  ManifestHeader header;
  std::vector<std::string> paths;
  std::string entries;

  static auto fields(auto& self) {
    return std::tie(self.checksum, self.header, self.paths, self.entries);
  }
};

template <typename Value>
std::string_view bytes_of(std::span<const Value> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

// Unlike a rename over the old file, an exchange does not make ext4 flush the new one.
void swap_in(FdRef storage, const std::string& name,
             std::initializer_list<std::string_view> parts) {
  const std::string draft = name + ".new";
  remove_file(storage, draft);
  try {
    const Fd file = open_file(storage, draft, O_WRONLY | O_CREAT | O_EXCL, 0600);
    for (const std::string_view part : parts) write_all(file, part, kManifestSubject);
    if (renameat2(storage.get(), draft.c_str(), storage.get(), name.c_str(), RENAME_EXCHANGE) < 0)
      check(renameat(storage.get(), draft.c_str(), storage.get(), name.c_str()), "write {}", name);
  } catch (const Error&) {
    unlinkat(storage.get(), draft.c_str(), 0);
    throw;
  }
  remove_file(storage, draft);
}

bool is_own(const ManifestEntry& entry) {
  return entry.staged.exists() && !entry.has(ManifestEntry::below);
}

// Takes entries in path order, and adds the directories that are missing above them.
struct RowBuilder {
  std::vector<Manifest::Row> rows{1};
  std::string paths;
  std::vector<size_t> open = {0};

  [[nodiscard]] std::string_view innermost() const {
    return std::string_view(paths).substr(rows[open.back()].path_offset,
                                          rows[open.back()].path_size);
  }

  void close() {
    rows[open.back()].end = rows.size();
    open.pop_back();
  }

  void add(std::string_view path, const ManifestEntry& entry) {
    if (path.empty()) rows.front().entry = entry;
    if (path.empty() || entry.is_blank()) return;
    while (open.size() > 1 && !is_within(path, innermost())) close();
    push(path, entry);
  }

  void push(std::string_view path, const ManifestEntry& entry) {
    if (parent_of(path).size() != innermost().size()) push(parent_of(path), {});
    if (paths.size() + path.size() > UINT32_MAX) fail("the tree has too many files");
    for (auto above = open.rbegin();
         is_own(entry) && above != open.rend() && rows[*above].has_own_beneath == 0; ++above)
      rows[*above].has_own_beneath = 1;
    open.push_back(rows.size());
    rows.push_back(
        {entry, static_cast<uint32_t>(paths.size()), static_cast<uint32_t>(path.size())});
    paths += path;
  }
};

}  // namespace

Manifest::Manifest() {
  static constexpr Row kRoot{.end = 1};
  rows_ = {&kRoot, 1};
}

Manifest Manifest::load(FdRef storage) {
  const Fd file = open_file(storage, kManifestFile, O_RDONLY);
  const Stat status = stat_of(file);
  const auto mapped = std::make_shared<MappedFile>(file, kManifestSubject, PROT_READ | PROT_WRITE);
  const std::string_view bytes = mapped->bytes();
  const size_t size = bytes.size();
  Manifest manifest;
  manifest.memory_ = mapped;
  Decoder decoder = record_decoder<StoredManifest>(bytes, kManifestSubject);
  auto stored = decoder.take<StoredManifest>();
  const uint64_t row_bytes = uint64_t{stored.rows} * sizeof(Row);
  if (stored.rows == 0 || stored.path_bytes > size || row_bytes > size - stored.path_bytes ||
      (size - stored.path_bytes) % alignof(Row) != 0 ||
      std::ranges::any_of(stored.flagged_rows, [&](uint32_t row) { return row >= stored.rows; }))
    decoder.reject();
  manifest.paths_ = bytes.substr(size - stored.path_bytes);
  manifest.rows_ = {reinterpret_cast<const Row*>(&bytes[size - stored.path_bytes - row_bytes]),
                    stored.rows};
  manifest.header = std::move(stored.header);
  manifest.flags_in_use_ = stored.flags_in_use;
  manifest.flagged_rows_ = std::move(stored.flagged_rows);
  manifest.checksum_ = std::move(stored.checksum);
  if (status.st_nlink > 1) manifest.delta_.emplace();
  const std::optional<std::string> more = try_read_file(storage, kDeltaFile);
  manifest.may_have_delta_file_ = more.has_value();
  auto delta = more ? decode_record<StoredDelta>(*more, kManifestSubject) : StoredDelta();
  if (delta.entries.size() != delta.paths.size() * sizeof(ManifestEntry)) decoder.reject();
  if (delta.checksum == manifest.checksum_) {
    manifest.header = std::move(delta.header);
    for (size_t index = 0; index < delta.paths.size(); ++index) {
      std::memcpy(&manifest.edits_[delta.paths[index]],
                  &delta.entries[index * sizeof(ManifestEntry)], sizeof(ManifestEntry));
    }
    manifest.delta_ = manifest.edits_;
  }
  manifest.saved_header_ = manifest.header;
  manifest.is_edited_ = false;
  return manifest;
}

bool Manifest::is_intact() const {
  return checksum_ == fingerprint_of(bytes_of(rows_)) + fingerprint_of(paths_);
}

bool Manifest::save(FdRef storage) {
  const bool has_changed = is_edited_ || header != saved_header_;
  if (has_changed) save_as_delta(storage);
  return has_changed;
}

void Manifest::save_as_delta(FdRef storage) {
  if (!delta_) return write(storage);
  StoredDelta delta{checksum_, header};
  for (const auto& [path, entry] : *delta_) {
    delta.paths.push_back(path);
    delta.entries += bytes_of(std::span(&entry, 1));
  }
  may_have_delta_file_ = true;
  swap_in(storage, kDeltaFile, {encode_record(delta)});
  saved_header_ = header;
  is_edited_ = false;
}

void Manifest::share(FdRef storage, FdRef other) {
  save(storage);
  for (const char* name : {kManifestFile, kDeltaFile}) {
    if (linkat(storage.get(), name, other.get(), name, 0) < 0 &&
        (errno != ENOENT || name == kManifestFile))
      fail_errno("link {}", kManifestSubject);
  }
  if (!delta_) delta_.emplace();
}

void Manifest::write(FdRef storage) {
  merge_edits();
  const std::string checksum = fingerprint_of(bytes_of(rows_)) + fingerprint_of(paths_);
  std::string head =
      encode_record(StoredManifest{header, flags_in_use_, flagged_rows_,
                                   static_cast<uint32_t>(rows_.size()), paths_.size(), checksum});
  head.resize((head.size() + alignof(Row) - 1) / alignof(Row) * alignof(Row));
  swap_in(storage, kManifestFile, {head, bytes_of(rows_), paths_});
  delta_.reset();
  if (std::exchange(may_have_delta_file_, false)) remove_file(storage, kDeltaFile);
  checksum_ = checksum;
  saved_header_ = header;
  is_edited_ = false;
}

std::string_view Manifest::path_of(const Row& row) const {
  if (row.path_offset > paths_.size() || row.end > rows_.size() || row.end <= &row - rows_.data())
    fail("{} is malformed", kManifestSubject);
  return paths_.substr(row.path_offset, row.path_size);
}

std::optional<size_t> Manifest::find_row(std::string_view path) const {
  const auto found = std::ranges::lower_bound(rows_, path, PathOrder(),
                                              [this](const Row& row) { return path_of(row); });
  if (found == rows_.end() || path_of(*found) != path) return std::nullopt;
  return found - rows_.begin();
}

ManifestEntry Manifest::at(std::string_view path) const {
  if (const auto edited = edits_.find(path); edited != edits_.end()) return edited->second;
  const std::optional<size_t> row = find_row(path);
  return row ? rows_[*row].entry : ManifestEntry();
}

void Manifest::set(const std::string& path, const ManifestEntry& entry) {
  edit(path, [&](ManifestEntry& own) { own = entry; });
}

void Manifest::edit(const std::string& path,
                    const std::function<void(ManifestEntry& entry)>& change) {
  const ManifestEntry before = at(path);
  ManifestEntry after = before;
  change(after);
  if (after.is_blank()) after = {};
  if (after == before) return;
  edits_.insert_or_assign(edits_.end(), path, after);
  if (delta_) (*delta_)[path] = after;
  if (delta_ && delta_->size() > rows_.size() / 8) delta_.reset();  // a whole file is written
  is_edited_ = true;
}

void Manifest::forget(const std::string& path) {
  edit(path, [](ManifestEntry& entry) {
    entry = {.staged = entry.staged,
             .flags = ManifestEntry::wanted |
                      (entry.flags & (ManifestEntry::below | ManifestEntry::decorated))};
  });
  edit(std::string(parent_of(path)), [](ManifestEntry& parent) { parent.host_listing = 0; });
}

// Most edits change no row's place. Copies of a manifest share their rows, so those are rebuilt.
bool Manifest::try_edit_in_place() {
  if (memory_.use_count() != 1) return false;
  std::vector<size_t> places;
  for (const auto& [path, entry] : edits_) {
    const std::optional<size_t> row = find_row(path);
    if (!row || entry.is_blank() || is_own(entry) != is_own(rows_[*row].entry)) return false;
    places.push_back(*row);
  }
  auto place = places.begin();
  for (const auto& [path, entry] : edits_) const_cast<Row&>(rows_[*place++]).entry = entry;
  return true;
}

void Manifest::rebuild_rows() {
  const auto built = std::make_shared<RowBuilder>();
  built->rows.reserve(rows_.size() + edits_.size());
  built->paths.reserve(paths_.size());
  size_t next = 0;
  const auto keep_until = [&](size_t end) {
    for (; next < end; ++next) built->add(path_of(rows_[next]), rows_[next].entry);
  };
  for (const auto& [path, entry] : edits_) {
    keep_until(std::ranges::lower_bound(rows_.subspan(next), path, PathOrder(),
                                        [this](const Row& row) { return path_of(row); }) -
               rows_.subspan(0).begin());
    if (next < rows_.size() && path_of(rows_[next]) == path) ++next;
    built->add(path, entry);
  }
  keep_until(rows_.size());
  while (!built->open.empty()) built->close();
  rows_ = built->rows;
  paths_ = built->paths;
  memory_ = built;
}

void Manifest::merge_edits() {
  if (edits_.empty()) return;
  if (!try_edit_in_place()) rebuild_rows();
  edits_.clear();
  flags_in_use_ = 0;
  flagged_rows_.clear();
  for (uint32_t row = 0; row < rows_.size(); ++row) {
    flags_in_use_ |= rows_[row].entry.flags;
    if (rows_[row].entry.has(kRareFlags)) flagged_rows_.push_back(row);
  }
}

void Manifest::bound_edits() {
  constexpr size_t kFewEdits = 4096;
  if (edits_.size() > kFewEdits + rows_.size() / 16) merge_edits();
}

std::span<const Manifest::Row> Manifest::rows() {
  merge_edits();
  return rows_;
}

void Manifest::for_each(std::string_view top, const Visitor& visit) {
  merge_edits();
  const std::optional<size_t> first = find_row(top);
  if (!first) return;
  for (const Row& row : rows_.subspan(*first, rows_[*first].end - *first))
    visit(std::string(path_of(row)), row.entry);
}

void Manifest::for_each_with(uint64_t flags, const Visitor& visit) {
  if (!has_any(flags)) return;
  const auto offer = [&](const Row& row) {
    if (row.entry.has(flags)) visit(std::string(path_of(row)), row.entry);
  };
  if ((flags & ~kRareFlags) != 0) return static_cast<void>(std::ranges::for_each(rows_, offer));
  for (const uint32_t row : flagged_rows_) offer(rows_[row]);
}

bool Manifest::has_any(uint64_t flags) {
  merge_edits();
  return (flags_in_use_ & flags) != 0;
}

void compare_manifests(Manifest& one, Manifest& other,
                       const std::function<void(std::string_view path, const ManifestEntry& ones,
                                                const ManifestEntry& others)>& visit) {
  std::span<const Manifest::Row> left = one.rows();
  std::span<const Manifest::Row> right = other.rows();
  while (!left.empty() || !right.empty()) {
    const std::string_view left_path = left.empty() ? "" : one.path_of(left.front());
    const std::string_view right_path = right.empty() ? "" : other.path_of(right.front());
    const bool is_same = !left.empty() && !right.empty() && left_path == right_path;
    const bool has_left =
        is_same || right.empty() || (!left.empty() && PathOrder()(left_path, right_path));
    const bool has_right = is_same || !has_left;
    const ManifestEntry ones = has_left ? left.front().entry : ManifestEntry();
    const ManifestEntry others = has_right ? right.front().entry : ManifestEntry();
    if (ones != others) visit(has_left ? left_path : right_path, ones, others);
    left = left.subspan(has_left ? 1 : 0);
    right = right.subspan(has_right ? 1 : 0);
  }
}

}  // namespace cordon::workspace
