#include "workspace/survey.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "sys/mount.h"
#include "sys/tree.h"
#include "workspace/git/index.h"
#include "workspace/git/ref_tables.h"
#include "workspace/spare_folders.h"
#include "workspace/tree_reader.h"

namespace cordon {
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
    holdings_ = input_.is_copy ? scan_copy(input_.staged, input_.hidden, old_)
                               : scan_upper(input_.staged, input_.hidden);
    // Comparing a directory can insert its entries into the map. They sort later, so this loop
    // visits them.
    for (const auto& [path, held] : holdings_) judge(path, held);
    add_missing_folders();
    if (input_.is_copy) result_.baseline.merge(old_);
    return std::move(result_);
  }

 private:
  void judge(const std::string& path, const Held& held) {
    const Stamp now = host_.stamp(path);
    const Stamp& staged = held.stamp;
    if (!input_.is_copy && staged.is_folder() && is_spare_folder(path))
      result_.spare_folders.insert(path);
    Record record = find_record(path, staged, now);
    record.covers = !staged.is_folder() || held.replaces;
    if (record.covers && now.is_folder()) hold_host_entries(path);

    if (staged.exists() && record.pristine == staged) {
      note_repeat(path, held, record.base != now || staged.is_folder());
    } else if (is_same(path, staged, now)) {
      record = {.base = now, .pristine = staged, .covers = record.covers};
      if (staged.is_file() && is_index(path)) record.base_fingerprint = fingerprint_in(host_, path);
      note_repeat(path, held, staged.modified == now.modified || is_in_git(path));
    } else if (is_back_at_base(path, staged, record)) {
      record.pristine = staged;
      note_repeat(path, held, true);
    } else {
      record.pristine = {};
      add_change(path, staged, now, record);
    }
    result_.baseline.emplace_hint(result_.baseline.end(), path, std::move(record));
  }

  Record find_record(const std::string& path, const Stamp& staged, const Stamp& now) {
    if (const auto known = old_.find(path); known != old_.end()) return known->second;
    // A copy has a record for every path that it was made from, and so does a directory deleted in
    // an earlier run. A host path without a record is therefore new.
    if (input_.is_copy || input_.run == nullptr || was_covered(parent_of(path))) return {};
    Record record{.base = now};
    if (now.exists() &&
        may_have_been_moved_in(now.is_folder() ? path : parent_of(path), !staged.exists())) {
      record.doubt = !now.is_folder() || staged != now;
      return record;
    }
    if (now.is_folder()) {
      record.doubt = staged.is_folder() && staged != now &&
                     is_recent(host_.stat(path).value_or(Stat{}).st_ctim);
      return record;
    }
    if (!now.exists()) {
      record.doubt = staged.is_file() && may_have_been_deleted(path);
    } else if (now.changed >= input_.run->time) {
      const std::optional<GitIndex> earlier = index_at_start(path);
      record.doubt = !earlier;
      if (earlier) record = {.base = {now.mode}, .base_fingerprint = earlier->meaning()};
    }
    return record;
  }

  [[nodiscard]] bool is_recent(const timespec& time) const {
    return nanoseconds(time) >= input_.run->time;
  }

  // Renaming a directory does not update the timestamps of its contents. It updates the directory's
  // ctime and its parent's mtime. Creating or removing entries also updates the ctime, but sets an
  // equal mtime; that case counts only if the sandbox deleted the whole directory.
  bool may_have_been_moved_in(std::string_view folder, bool is_deletion) {
    if (folder.empty()) return false;
    const std::string key = (is_deletion ? "-" : "+") + std::string(folder);
    if (const auto known = moved_in_.find(key); known != moved_in_.end()) return known->second;
    const Stat own = host_.stat(folder).value_or(Stat{});
    const auto held = holdings_.find(folder);
    const bool is_deleted = is_deletion && held != holdings_.end() && !held->second.stamp.exists();
    const bool moved = is_recent(own.st_ctim) &&
                       (is_deleted || !is_recent(own.st_mtim) ||
                        nanoseconds(own.st_ctim) != nanoseconds(own.st_mtim)) &&
                       is_recent(host_.stat(parent_of(folder)).value_or(Stat{}).st_mtim);
    const bool answer = moved || may_have_been_moved_in(parent_of(folder), is_deletion);
    return moved_in_[key] = answer;
  }

  [[nodiscard]] bool was_covered(std::string_view folder) const {
    for (; !folder.empty(); folder = parent_of(folder)) {
      if (const auto known = old_.find(folder); known != old_.end()) return known->second.covers;
    }
    return false;
  }

  // Whether the host may have deleted `path` during the run. There is no listing from the start of
  // the run, so this infers it from the parent's ctime, git's index and the overlay's origin xattr.
  bool may_have_been_deleted(const std::string& path) {
    std::string_view folder = parent_of(path);
    std::optional<Stat> status = host_.stat(folder);
    while (!status) status = host_.stat(folder = parent_of(folder));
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
    return GitIndex::parse(read_all(kept->second, kLargestIndex));
  }

  void hold_host_entries(const std::string& folder) {
    check_depth(static_cast<int>(std::ranges::count(folder, '/')), folder);
    for (const FolderEntry& entry : host_.list(folder)) {
      std::string path = join(folder, entry.name);
      if (!input_.hidden.contains(path)) holdings_.try_emplace(std::move(path));
    }
  }

  [[nodiscard]] bool is_index(std::string_view path) const {
    return is_index_path(path, input_.is_git_folder);
  }

  std::string fingerprint_in(TreeReader& tree, const std::string& path) {
    return fingerprint_version(tree, path, is_index(path));
  }

  bool is_same(const std::string& path, const Stamp& staged, const Stamp& now) {
    if (staged.is_file() && now.is_file() && is_index(path)) {
      return fingerprint_in(staged_, path) == fingerprint_in(host_, path);
    }
    if (staged.carried_mode() != now.carried_mode() || staged.size != now.size) return false;
    return !staged.exists() || staged.is_folder() ||
           same_bytes(staged_.open(path), host_.open(path));
  }

  // Whether the sandbox's version still matches the base, although the host's has changed.
  bool is_back_at_base(const std::string& path, const Stamp& staged, const Record& record) {
    if (record.base_fingerprint.empty() || record.doubt || !staged.is_file()) return false;
    const bool alike =
        staged.size == record.base.size && staged.carried_mode() == record.base.carried_mode();
    return (alike || is_index(path)) && fingerprint_in(staged_, path) == record.base_fingerprint;
  }

  [[nodiscard]] bool is_in_git(const std::string& path) const {
    return input_.is_git_folder || ("/" + path).find("/.git/") != std::string::npos;
  }

  // A file that was changed and then changed back stays in the upper layer with its newer mtime;
  // otherwise build tools would take outputs of the intermediate version for current.
  void note_repeat(const std::string& path, const Held& held, bool redundant) {
    const auto parent = holdings_.find(parent_of(path));
    if (input_.is_copy || held.replaces || (parent != holdings_.end() && parent->second.replaces)) {
      return;
    }
    if (is_in_git(path) && is_ref_table(path)) return;
    if (redundant) result_.redundant.push_back(path);
    result_.holds_repeats |= !redundant;
  }

  void add_change(const std::string& path, const Stamp& staged, const Stamp& now, Record& record) {
    Change change{path, now, staged, find_conflict(path, now, record)};
    if (now.is_folder() && !staged.is_folder() && must_stay(path)) {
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
    const std::string name(name_of(path));
    return faccessat(host_.folder(parent_of(path)).get(), name.c_str(), R_OK,
                     AT_SYMLINK_NOFOLLOW) == 0;
  }

  Conflict find_conflict(const std::string& path, const Stamp& now, const Record& record) {
    if (record.doubt) return Conflict::doubt;
    if (record.base == now) return Conflict::none;
    if (!now.exists()) return Conflict::deleted;
    if (!record.base.exists()) return Conflict::added;
    const bool comparable = !record.base_fingerprint.empty() &&
                            (record.base.mode == now.mode || (is_index(path) && now.is_file()));
    return comparable && fingerprint_in(host_, path) == record.base_fingerprint ? Conflict::none
                                                                                : Conflict::changed;
  }

  bool must_stay(const std::string& folder) {
    if (!anchors_) {
      anchors_ = input_.hidden;
      for (const auto& mount : read_mount_table()) {
        if (is_within(mount.point, input_.host_path)) {
          anchors_->emplace(relative_to(mount.point, input_.host_path));
        }
      }
    }
    const auto next = anchors_->lower_bound(folder);
    return next != anchors_->end() && is_within(*next, folder);
  }

  // Adds a change for each parent directory that the sandbox left unchanged but the host has since
  // removed.
  void add_missing_folders() {
    std::vector<Change>& changes = result_.changes;
    PathSet checked;
    for (const Change& change : changes) {
      if (change.after.is_folder()) checked.insert(change.path);
    }
    const size_t count = changes.size();
    for (size_t index = 0; index < count; ++index) {
      if (!changes[index].after.exists()) continue;
      for (std::string folder(parent_of(changes[index].path));
           !folder.empty() && checked.insert(folder).second;
           folder.resize(parent_of(folder).size())) {
        const Stamp now = host_.stamp(folder);
        if (now.is_folder()) break;
        changes.push_back({folder, now, staged_.stamp(folder),
                           now.exists() ? Conflict::changed : Conflict::deleted});
      }
    }
    if (changes.size() > count) std::ranges::sort(changes, PathOrder(), &Change::path);
  }

  const SurveyInput& input_;
  TreeReader host_;
  TreeReader staged_;
  Baseline old_;
  Holdings holdings_;
  Survey result_;
  int64_t budget_ = kFingerprintBudget;
  std::map<std::string, bool> moved_in_;
  std::optional<PathSet> tracked_;
  std::optional<PathSet> anchors_;
};

}  // namespace

Survey survey(const SurveyInput& input, Baseline baseline) {
  return Surveyor(input, std::move(baseline)).run();
}

}  // namespace cordon
