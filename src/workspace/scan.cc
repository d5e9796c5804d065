#include "workspace/scan.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "base/error.h"
#include "base/wall_clock.h"
#include "sys/parallel.h"
#include "sys/tree.h"
#include "workspace/tree_reader.h"
#include "workspace/upper_layer.h"

namespace cordon::workspace {
namespace {

constexpr size_t kRowsForAThread = 1500;
constexpr size_t kRowsInALargeDirectory = 1000;

// Changes whenever an entry is added to the directory, removed or renamed.
uint64_t listing_mark(const Stat& status) {
  const int64_t changed = nanoseconds(status.st_ctim);
  return is_racy(changed) ? 0 : changed ^ (status.st_ino * 0x9e3779b97f4a7c15);
}

struct DirectoryVisit {
  std::string path;
  std::optional<size_t> row;
  uint64_t mark = 0;
  bool is_deep = true;
  bool is_merged = false;
  bool is_skimmed = false;
};

// The work of one thread.
class DirectoryScanner {
 public:
  DirectoryScanner(const Manifest& manifest, std::span<const Manifest::Row> rows,
                   const ScanRequest& request, std::mutex& unlocking)
      : manifest_(manifest), rows_(rows), request_(request), unlocking_(unlocking) {}

  void scan(const DirectoryVisit& visit) {
    const auto depth = static_cast<int>(std::ranges::count(visit.path, '/'));
    if (depth > kMaxTreeDepth && is_host()) return note_unreadable(visit.path);
    if (depth > kMaxTreeDepth && request_.directories != nullptr) return;
    check_depth(depth, visit.path);
    visit_ = &visit;
    directory_.close();
    const size_t first = found.differences.size();
    try {
      compare_entries();
    } catch (const Error& error) {
      const bool is_unreadable = is_host() && error.code() == EACCES && !visit.path.empty();
      if (!is_unreadable && error.code() != ENOENT) throw;
      found.differences.resize(first);
      found.listings.emplace_back(visit.path, 0);
      if (is_unreadable) note_unreadable(visit.path);  // otherwise it has just been removed
    }
  }

  Scan found;
  std::vector<DirectoryVisit> more;

 private:
  [[nodiscard]] bool is_host() const { return request_.side == Side::host; }
  [[nodiscard]] const Stamp& known(const ManifestEntry& entry) const {
    return is_host() ? entry.base : entry.staged;
  }
  [[nodiscard]] uint64_t known_mark(const ManifestEntry& entry) const {
    return is_host() ? entry.host_listing : entry.staged_listing;
  }

  void note_unreadable(const std::string& path) {
    found.differences.push_back(Sighting::of(path, TreeReader(request_.root).stat(path)));
    found.differences.back().is_unreadable = true;
  }

  // The workload may have taken its own permissions away. The host's modes are never changed.
  FdRef directory(int flags = O_PATH | O_DIRECTORY) {
    if (directory_) return directory_;
    directory_ = try_open_beneath(request_.root, visit_->path, flags);
    if (!directory_ && errno == EACCES && !is_host()) {
      const std::scoped_lock lock(unlocking_);
      directory_ = open_own(request_.root, visit_->path, flags);
    }
    if (!directory_ && (errno == ENOTDIR || errno == ELOOP)) errno = ENOENT;
    if (!directory_) fail_errno("open {}", visit_->path);
    return directory_;
  }

  std::optional<Stat> stat_name(std::string_view name) {
    name_.assign(name);
    const FdRef parent = directory();
    if (auto status = try_stat(parent, name_); status || errno == ENOENT) return status;
    if (is_host()) fail_errno("examine {}", join(visit_->path, name));
    const std::scoped_lock lock(unlocking_);
    return stat_own(parent, name_);
  }

  void compare_entries() {
    const DirectoryVisit& visit = *visit_;
    const uint64_t old_mark = visit.row ? known_mark(rows_[*visit.row].entry) : 0;
    const bool is_listed = visit.mark == 0 || visit.mark != old_mark;
    const std::vector<DirectoryEntry> listed =
        is_listed ? list_directory(directory(kOpenDirectory)) : std::vector<DirectoryEntry>();
    if (is_listed && !is_host() && is_decorated(directory_)) found.decorated.push_back(visit.path);
    auto next = listed.begin();
    const size_t prefix = visit.path.empty() ? 0 : visit.path.size() + 1;
    const size_t end = visit.row ? rows_[*visit.row].end : 0;
    for (size_t row = visit.row.value_or(0) + 1; row < end; row = rows_[row].end) {
      const std::string_view name = manifest_.path_of(rows_[row]).substr(prefix);
      for (; next != listed.end() && next->name < name; ++next)
        compare(next->name, std::nullopt, stat_name(next->name));
      const bool is_there = next != listed.end() && next->name == name;
      if (is_there) ++next;
      if (is_listed) {
        compare(name, row, is_there ? stat_name(name) : std::nullopt);
      } else if (needs_stat(rows_[row].entry)) {
        compare(name, row, stat_name(name));
      }
    }
    for (; next != listed.end(); ++next) compare(next->name, std::nullopt, stat_name(next->name));
    if (visit.mark != old_mark) found.listings.emplace_back(visit.path, visit.mark);
  }

  // For an entry of a directory whose listing has not changed.
  bool needs_stat(const ManifestEntry& entry) {
    const Stamp& stamp = known(entry);
    if (!stamp.exists() || stamp.is_directory()) return stamp.exists();
    if (is_host()) return !request_.skims || !entry.has(ManifestEntry::shared);
    if (entry.has(ManifestEntry::below)) return !visit_->is_merged;
    found.has_skimmed |= visit_->is_skimmed;
    return !visit_->is_skimmed;
  }

  void compare(std::string_view name, std::optional<size_t> row, std::optional<Stat> status) {
    static constexpr ManifestEntry kBlank;
    const ManifestEntry& entry = row ? rows_[*row].entry : kBlank;
    const bool shows_lower = !is_host() && visit_->is_merged && entry.has(ManifestEntry::below);
    // A directory is removed without a whiteout if the host has removed its own.
    if (!status && shows_lower && rows_[*row].has_own_beneath == 0) return;
    if (status && !is_host() && is_whiteout(*status)) status.reset();
    const Stamp now = Stamp::of(status);
    const Stamp& before = known(entry);
    if (!now.is_directory() && now == before) return;
    Sighting sighting = Sighting::of(join(visit_->path, name), status);
    if (!status || !now.is_directory()) {
      found.differences.push_back(std::move(sighting));
      if (row && before.is_directory()) note_gone_beneath(*row);
      return;
    }
    if (shows_lower) {
      const std::scoped_lock lock(unlocking_);
      sighting.is_merged = !is_opaque_directory(directory(), std::string(name));
    }
    const bool is_another = !before.is_directory() ||
                            (is_host() ? entry.host_inode != sighting.inode
                                       : sighting.is_merged != entry.has(ManifestEntry::below));
    const bool is_closed = (is_host() && entry.has(ManifestEntry::omitted) && !is_another) ||
                           (request_.is_pruned && request_.is_pruned(sighting.path));
    if ((visit_->is_deep || is_another) && !is_closed) {
      const bool is_large = row && rows_[*row].end - *row > kRowsInALargeDirectory;
      more.push_back({sighting.path, row, is_another && row ? 0 : listing_mark(*status), true,
                      sighting.is_merged,
                      visit_->is_skimmed || (request_.skims && is_large && !entry.base.exists())});
    }
    if (is_another || now != before) found.differences.push_back(std::move(sighting));
  }

  void note_gone_beneath(size_t top) {
    for (const Manifest::Row& row : rows_.subspan(top + 1, rows_[top].end - top - 1)) {
      if (known(row.entry).exists())
        found.differences.push_back({std::string(manifest_.path_of(row))});
    }
  }

  const Manifest& manifest_;
  std::span<const Manifest::Row> rows_;
  const ScanRequest& request_;
  std::mutex& unlocking_;  // held while a mode may be raised
  const DirectoryVisit* visit_ = nullptr;
  Fd directory_;
  std::string name_;
};

class VisitQueue {
 public:
  explicit VisitQueue(std::vector<DirectoryVisit> first) : waiting_(std::move(first)) {}

  // A thread keeps the directories that it finds, unless another has run out of work.
  void serve(DirectoryScanner& scanner) {
    try {
      while (take(scanner.more)) {
        while (!scanner.more.empty()) {
          const DirectoryVisit visit = std::move(scanner.more.back());
          scanner.more.pop_back();
          scanner.scan(visit);
          if (idle_ > 0 && scanner.more.size() > 1) give_half(scanner.more);
        }
        leave();
      }
    } catch (const std::exception&) {
      leave();
      throw;
    }
  }

 private:
  bool take(std::vector<DirectoryVisit>& own) {
    std::unique_lock lock(mutex_);
    ++idle_;
    ready_.wait(lock, [this] { return !waiting_.empty() || busy_ == 0; });
    --idle_;
    own.swap(waiting_);
    busy_ += own.empty() ? 0 : 1;
    return !own.empty();
  }

  void give_half(std::vector<DirectoryVisit>& own) {
    const std::scoped_lock lock(mutex_);
    if (!waiting_.empty()) return;
    const auto middle = own.begin() + std::ssize(own) / 2;
    waiting_.assign(std::make_move_iterator(own.begin()), std::make_move_iterator(middle));
    own.erase(own.begin(), middle);
    ready_.notify_one();
  }

  void leave() {
    const std::scoped_lock lock(mutex_);
    if (--busy_ == 0) ready_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable ready_;
  std::vector<DirectoryVisit> waiting_;
  size_t busy_ = 0;
  std::atomic<size_t> idle_ = 0;
};

std::vector<DirectoryVisit> first_visits(const Manifest& manifest, const ScanRequest& request) {
  if (request.directories == nullptr) {
    return {{"", 0, listing_mark(stat_of(request.root)), true,
             request.side == Side::staged && !manifest.header.layers.empty()}};
  }
  PathSet known;
  for (std::string_view path : *request.directories) {
    const auto is_known = [&] {
      const ManifestEntry entry = manifest.at(path);
      return (request.side == Side::host ? entry.base : entry.staged).is_directory() &&
             !entry.has(ManifestEntry::omitted) &&
             !(request.is_pruned && request.is_pruned(std::string(path)));
    };
    while (!path.empty() && !is_known()) path = parent_of(path);
    known.emplace(path);
  }
  std::vector<DirectoryVisit> visits;
  for (const std::string& path : known) {
    if (const Fd directory = try_open_beneath(request.root, path, O_PATH | O_DIRECTORY))
      visits.push_back({path, manifest.find_row(path), listing_mark(stat_of(directory)), false});
  }
  return visits;
}

}  // namespace

Sighting Sighting::of(std::string path, const std::optional<Stat>& status) {
  if (!status) return {std::move(path)};
  return {std::move(path),   Stamp::of(status),
          status->st_ino,    static_cast<uint64_t>(status->st_blocks) * 512,
          owner_of(*status), status->st_nlink > 1};
}

bool is_racy(int64_t time) { return time > wall_clock_now() - kFileClockLag; }

Scan scan_tree(Manifest& manifest, const ScanRequest& request) {
  const std::span<const Manifest::Row> rows = manifest.rows();
  VisitQueue queue(first_visits(manifest, request));
  // A tree that is not known yet may be large.
  const size_t expected = rows.size() == 1 ? SIZE_MAX : rows.size();
  const size_t threads =
      request.directories != nullptr ? 1 : threads_for(expected, kRowsForAThread);
  std::mutex unlocking;
  std::vector<DirectoryScanner> scanners;
  scanners.reserve(threads);
  while (scanners.size() < threads) scanners.emplace_back(manifest, rows, request, unlocking);
  run_in_parallel(threads, [&](size_t number) { queue.serve(scanners[number]); });

  Scan scan;
  for (DirectoryScanner& scanner : scanners) {
    std::ranges::move(scanner.found.differences, std::back_inserter(scan.differences));
    std::ranges::move(scanner.found.listings, std::back_inserter(scan.listings));
    std::ranges::move(scanner.found.decorated, std::back_inserter(scan.decorated));
    scan.has_skimmed |= scanner.found.has_skimmed;
  }
  std::ranges::sort(scan.differences, [](const Sighting& left, const Sighting& right) {
    return left.path != right.path ? PathOrder()(left.path, right.path)
                                   : left.is_unreadable && !right.is_unreadable;
  });
  const auto repeated = std::ranges::unique(scan.differences, {}, &Sighting::path);
  scan.differences.erase(repeated.begin(), repeated.end());
  return scan;
}

}  // namespace cordon::workspace
