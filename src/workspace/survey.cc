#include "workspace/survey.h"

#include <algorithm>

#include "sys/mount.h"
#include "sys/tree.h"
#include "workspace/git/index.h"
#include "workspace/git/merge.h"
#include "workspace/outgoing.h"
#include "workspace/spare_directories.h"
#include "workspace/versions.h"

namespace cordon::workspace {
namespace {

// Fingerprints avoid a conflict when the host rewrites a file with the same content. Large files
// get none when they are copied, so at most this many bytes of them are hashed in each survey.
constexpr int64_t kFingerprintBudget = 256 << 20;

class Surveyor {
 public:
  Surveyor(const StagedTree& tree, const StagedTree& workspace)
      : tree_(tree), versions_(tree, workspace) {}

  Survey run() {
    manifest_.for_each_with(ManifestEntry::changed, [this](const std::string& path, const auto&) {
      if (!is_within_any(path, hidden_)) paths_.emplace_hint(paths_.end(), path);
    });
    // Comparing a directory can add its entries. They sort later, so this loop visits them.
    for (const std::string& path : paths_) compare_entry(path);
    add_missing_directories();
    restore_real_content(tree_, versions_, result_.changes);
    merge_git(tree_, versions_, result_);
    return std::move(result_);
  }

 private:
  void compare_entry(const std::string& path) {
    ManifestEntry entry = manifest_.at(path);
    const Stamp staged = applicable(entry.staged);
    const bool is_beneath_absent = !absent_.empty() && is_within(path, absent_);
    const Stamp now = is_beneath_absent ? Stamp() : host_.stamp(path);
    if (!is_beneath_absent && !now.is_directory()) absent_ = path;
    if (staged.is_directory() && is_spare_directory(path) && !manifest_.header.layers.empty())
      result_.spare_directories.insert(path);
    if (!staged.is_directory() && now.is_directory()) add_host_entries(path);
    // The host may prune an object that it has today, so the sandbox's own copy stays a change.
    const bool is_object = tree_.is_among_shared_objects(path);
    if (!versions_.reconcile(path, entry, now)) {
      if (is_object) entry.base = now;
      add_change(path, staged, now, entry);
    }
    if (!is_object) manifest_.set(path, entry);
  }

  void add_host_entries(const std::string& directory) {
    check_depth(static_cast<int>(std::ranges::count(directory, '/')), directory);
    for (const DirectoryEntry& entry : host_.list(directory)) {
      std::string path = join(directory, entry.name);
      if (!hidden_.contains(path)) paths_.insert(std::move(path));
    }
  }

  void add_change(const std::string& path, const Stamp& staged, const Stamp& now,
                  ManifestEntry& entry) {
    Change change{path, now, staged, find_conflict(path, now, entry)};
    if (now.is_directory() && !staged.is_directory() && must_stay(path)) {
      if (!staged.exists()) return;
      change.conflict = Conflict::blocked;
    }
    if (change.conflict == Conflict::none && (now.is_file() || now.is_link()) && staged.exists() &&
        !entry.has_fingerprint() && !entry.has(ManifestEntry::omitted) &&
        std::cmp_less_equal(now.size, budget_) && versions_.is_readable_on_host(path)) {
      budget_ -= static_cast<int64_t>(now.size);
      entry.set_fingerprint(fingerprint_version(host_, path, versions_.is_index(path)));
    }
    result_.changes.push_back(std::move(change));
  }

  Conflict find_conflict(const std::string& path, const Stamp& now, const ManifestEntry& entry) {
    if (entry.has(ManifestEntry::changed_during_run)) return Conflict::changed_during_run;
    if (versions_.host_is_at_base(path, entry, now)) return Conflict::none;
    if (!now.exists()) return Conflict::deleted;
    return entry.base.exists() ? Conflict::changed : Conflict::added;
  }

  bool must_stay(const std::string& directory) {
    if (!unremovable_) {
      unremovable_ = hidden_;
      for (const auto& mount : read_mount_table()) {
        if (is_within(mount.point, tree_.host_path()))
          unremovable_->emplace(relative_to(mount.point, tree_.host_path()));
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
        changes.push_back({directory, now, versions_.staged().stamp(directory),
                           now.exists() ? Conflict::changed : Conflict::deleted});
      }
    }
    if (changes.size() > count) std::ranges::sort(changes, PathOrder(), &Change::path);
  }

  const StagedTree& tree_;
  Versions versions_;
  TreeReader& host_ = versions_.host();
  Manifest& manifest_ = tree_.manifest();
  const PathSet hidden_ = tree_.hidden();
  PathSet paths_;
  std::string absent_;  // the last path at which the host had no directory
  Survey result_;
  int64_t budget_ = kFingerprintBudget;
  std::optional<PathSet> unremovable_;
};

}  // namespace

Survey survey(const StagedTree& tree, const StagedTree& workspace) {
  if (!tree.manifest().has_any(ManifestEntry::changed)) return {};
  return Surveyor(tree, workspace).run();
}

}  // namespace cordon::workspace
