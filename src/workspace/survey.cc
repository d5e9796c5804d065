#include "workspace/survey.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "sys/mount.h"
#include "sys/tree.h"
#include "workspace/git/index.h"
#include "workspace/git/ref_tables.h"
#include "workspace/spare_directories.h"
#include "workspace/tree_reader.h"

namespace cordon::workspace {
namespace {

// Fingerprints avoid a conflict when the host rewrites a file with the same content. At most this
// many bytes are hashed for each run; for the remaining files, such a rewrite is a conflict.
constexpr int64_t kFingerprintBudget = 256 << 20;
constexpr int64_t kCostOfAFile = 32 << 10;

class Surveyor {
 public:
  Surveyor(const SurveyInput& input, Baseline baseline)
      : input_(input), host_(input.host), staged_(input.staged), old_(std::move(baseline)) {}

  Survey run() {
    entries_ = input_.is_copy ? scan_copy(input_.staged, input_.hidden, old_)
                              : scan_upper(input_.staged, input_.hidden);
    // Comparing a directory can insert its entries into the map. They sort later, so this loop
    // visits them.
    for (const auto& [path, staged_entry] : entries_) compare_entry(path, staged_entry);
    add_missing_directories();
    if (input_.is_copy) result_.baseline.merge(old_);
    return std::move(result_);
  }

 private:
  void compare_entry(const std::string& path, const StagedEntry& staged_entry) {
    const Stamp now = host_.stamp(path);
    const Stamp& staged = staged_entry.stamp;
    if (!input_.is_copy && staged.is_directory() && is_spare_directory(path))
      result_.spare_directories.insert(path);
    BaselineRecord record = find_record(path, staged, now);
    record.hides_host = !staged.is_directory() || staged_entry.is_opaque;
    if (record.hides_host && now.is_directory()) add_host_entries(path);

    if (staged.exists() && record.pristine == staged) {
      note_unchanged(path, staged_entry, record.base != now || staged.is_directory());
    } else if (is_same(path, staged, now)) {
      record = {.base = now, .pristine = staged, .hides_host = record.hides_host};
      if (staged.is_file() && is_index(path)) record.base_fingerprint = fingerprint_in(host_, path);
      note_unchanged(path, staged_entry, staged.modified == now.modified || is_in_git(path));
    } else if (is_back_at_base(path, staged, record)) {
      record.pristine = staged;
      note_unchanged(path, staged_entry, true);
    } else {
      record.pristine = {};
      add_change(path, staged, now, record);
    }
    result_.baseline.emplace_hint(result_.baseline.end(), path, std::move(record));
  }

  BaselineRecord find_record(const std::string& path, const Stamp& staged, const Stamp& now) {
    if (const auto known = old_.find(path); known != old_.end()) return known->second;
    // A copy has a record for every path that it was made from, and so does a directory deleted in
    // an earlier run. A host path without a record is therefore new.
    if (input_.is_copy || input_.run == nullptr || host_was_hidden(parent_of(path))) return {};
    BaselineRecord record{.base = now};
    if (now.exists() &&
        may_have_been_moved_in(now.is_directory() ? path : parent_of(path), !staged.exists())) {
      record.changed_during_run = !now.is_directory() || staged != now;
      return record;
    }
    if (now.is_directory()) {
      record.changed_during_run = staged.is_directory() && staged != now &&
                                  is_recent(host_.stat(path).value_or(Stat{}).st_ctim);
      return record;
    }
    if (!now.exists()) {
      record.changed_during_run = staged.is_file() && may_have_been_deleted(path);
    } else if (now.changed >= input_.run->time) {
      const std::optional<GitIndex> earlier = index_at_start(path);
      record.changed_during_run = !earlier;
      if (earlier) record = {.base = {now.mode}, .base_fingerprint = earlier->staged_fingerprint()};
    }
    return record;
  }

  [[nodiscard]] bool is_recent(const timespec& time) const {
    return nanoseconds(time) >= input_.run->time;
  }

  // Renaming a directory does not update the timestamps of its contents. It updates the directory's
  // ctime and its parent's mtime. Creating or removing entries also updates the ctime, but sets an
  // equal mtime; that case counts only if the sandbox deleted the whole directory.
  bool may_have_been_moved_in(std::string_view directory, bool is_deletion) {
    if (directory.empty()) return false;
    const std::string key = (is_deletion ? "-" : "+") + std::string(directory);
    if (const auto known = moved_in_.find(key); known != moved_in_.end()) return known->second;
    const Stat own = host_.stat(directory).value_or(Stat{});
    const auto staged_entry = entries_.find(directory);
    const bool is_deleted =
        is_deletion && staged_entry != entries_.end() && !staged_entry->second.stamp.exists();
    const bool moved = is_recent(own.st_ctim) &&
                       (is_deleted || !is_recent(own.st_mtim) ||
                        nanoseconds(own.st_ctim) != nanoseconds(own.st_mtim)) &&
                       is_recent(host_.stat(parent_of(directory)).value_or(Stat{}).st_mtim);
    const bool answer = moved || may_have_been_moved_in(parent_of(directory), is_deletion);
    return moved_in_[key] = answer;
  }

  [[nodiscard]] bool host_was_hidden(std::string_view directory) const {
    for (; !directory.empty(); directory = parent_of(directory)) {
      if (const auto known = old_.find(directory); known != old_.end())
        return known->second.hides_host;
    }
    return false;
  }

  // Whether the host may have deleted `path` during the run. There is no listing from the start of
  // the run, so this infers it from the parent's ctime, git's index and the overlay's origin xattr.
  bool may_have_been_deleted(const std::string& path) {
    std::string_view directory = parent_of(path);
    std::optional<Stat> status = host_.stat(directory);
    while (!status) status = host_.stat(directory = parent_of(directory));
    if (nanoseconds(status->st_ctim) < input_.run->time) return false;
    if (!tracked_) {
      tracked_.emplace();
      for (auto& entry : index_at_start(".git/index").value_or(GitIndex{}).entries) {
        tracked_->insert(std::move(entry.path));
      }
    }
    return tracked_->contains(path) || was_copied_up(input_.staged, path);
  }

  [[nodiscard]] std::optional<GitIndex> index_at_start(const std::string& path) const {
    const auto kept = input_.run->indexes.find(path);
    if (kept == input_.run->indexes.end()) return std::nullopt;
    lseek(kept->second.get(), 0, SEEK_SET);
    return GitIndex::parse(read_all(kept->second, kMaxIndexBytes));
  }

  void add_host_entries(const std::string& directory) {
    check_depth(static_cast<int>(std::ranges::count(directory, '/')), directory);
    for (const DirectoryEntry& entry : host_.list(directory)) {
      std::string path = join(directory, entry.name);
      if (!input_.hidden.contains(path)) entries_.try_emplace(std::move(path));
    }
  }

  [[nodiscard]] bool is_index(std::string_view path) const {
    return is_index_path(path, input_.is_git_directory);
  }

  std::string fingerprint_in(TreeReader& tree, const std::string& path) {
    return fingerprint_version(tree, path, is_index(path));
  }

  bool is_same(const std::string& path, const Stamp& staged, const Stamp& now) {
    if (staged.is_file() && now.is_file() && is_index(path)) {
      return fingerprint_in(staged_, path) == fingerprint_in(host_, path);
    }
    if (staged.preserved_mode() != now.preserved_mode() || staged.size != now.size) return false;
    return !staged.exists() || staged.is_directory() ||
           same_bytes(staged_.open(path), host_.open(path));
  }

  // Whether the sandbox's version still matches the base, although the host's has changed.
  bool is_back_at_base(const std::string& path, const Stamp& staged, const BaselineRecord& record) {
    if (record.base_fingerprint.empty() || record.changed_during_run || !staged.is_file())
      return false;
    const bool alike =
        staged.size == record.base.size && staged.preserved_mode() == record.base.preserved_mode();
    return (alike || is_index(path)) && fingerprint_in(staged_, path) == record.base_fingerprint;
  }

  [[nodiscard]] bool is_in_git(const std::string& path) const {
    return input_.is_git_directory || ("/" + path).find("/.git/") != std::string::npos;
  }

  // A file that was changed and then changed back stays in the upper layer with its newer mtime;
  // otherwise build tools would take outputs of the intermediate version for current.
  void note_unchanged(const std::string& path, const StagedEntry& staged_entry, bool redundant) {
    const auto parent = entries_.find(parent_of(path));
    if (input_.is_copy || staged_entry.is_opaque ||
        (parent != entries_.end() && parent->second.is_opaque)) {
      return;
    }
    if (is_in_git(path) && is_ref_table(path)) return;
    if (redundant) result_.redundant.push_back(path);
    result_.has_unchanged_entries |= !redundant;
  }

  void add_change(const std::string& path, const Stamp& staged, const Stamp& now,
                  BaselineRecord& record) {
    Change change{path, now, staged, find_conflict(path, now, record)};
    if (now.is_directory() && !staged.is_directory() && must_stay(path)) {
      if (!staged.exists()) return;
      change.conflict = Conflict::blocked;
    }
    const bool has_content = now.is_file() || now.is_link();
    const auto cost = static_cast<int64_t>(now.size) + kCostOfAFile;
    if (input_.run != nullptr && change.conflict == Conflict::none && has_content &&
        record.base_fingerprint.empty() &&
        (is_index(path) || (cost <= budget_ && is_readable(path)))) {
      budget_ -= cost;
      record.base_fingerprint = fingerprint_in(host_, path);
    }
    result_.changes.push_back(std::move(change));
  }

  bool is_readable(const std::string& path) {
    const std::string name(base_name(path));
    return faccessat(host_.directory(parent_of(path)).get(), name.c_str(), R_OK,
                     AT_SYMLINK_NOFOLLOW) == 0;
  }

  Conflict find_conflict(const std::string& path, const Stamp& now, const BaselineRecord& record) {
    if (record.changed_during_run) return Conflict::changed_during_run;
    if (record.base == now) return Conflict::none;
    if (!now.exists()) return Conflict::deleted;
    if (!record.base.exists()) return Conflict::added;
    const bool comparable = !record.base_fingerprint.empty() &&
                            (record.base.mode == now.mode || (is_index(path) && now.is_file()));
    return comparable && fingerprint_in(host_, path) == record.base_fingerprint ? Conflict::none
                                                                                : Conflict::changed;
  }

  bool must_stay(const std::string& directory) {
    if (!unremovable_) {
      unremovable_ = input_.hidden;
      for (const auto& mount : read_mount_table()) {
        if (is_within(mount.point, input_.host_path)) {
          unremovable_->emplace(relative_to(mount.point, input_.host_path));
        }
      }
    }
    const auto next = unremovable_->lower_bound(directory);
    return next != unremovable_->end() && is_within(*next, directory);
  }

  // Adds a change for each parent directory that the sandbox left unchanged but the host has since
  // removed.
  void add_missing_directories() {
    std::vector<Change>& changes = result_.changes;
    PathSet checked;
    for (const Change& change : changes) {
      if (change.after.is_directory()) checked.insert(change.path);
    }
    const size_t count = changes.size();
    for (size_t index = 0; index < count; ++index) {
      if (!changes[index].after.exists()) continue;
      for (std::string directory(parent_of(changes[index].path));
           !directory.empty() && checked.insert(directory).second;
           directory.resize(parent_of(directory).size())) {
        const Stamp now = host_.stamp(directory);
        if (now.is_directory()) break;
        changes.push_back({directory, now, staged_.stamp(directory),
                           now.exists() ? Conflict::changed : Conflict::deleted});
      }
    }
    if (changes.size() > count) std::ranges::sort(changes, PathOrder(), &Change::path);
  }

  const SurveyInput& input_;
  TreeReader host_;
  TreeReader staged_;
  Baseline old_;
  StagedEntries entries_;
  Survey result_;
  int64_t budget_ = kFingerprintBudget;
  std::map<std::string, bool> moved_in_;
  std::optional<PathSet> tracked_;
  std::optional<PathSet> unremovable_;
};

}  // namespace

Survey survey(const SurveyInput& input, Baseline baseline) {
  return Surveyor(input, std::move(baseline)).run();
}

}  // namespace cordon::workspace
