#include "workspace/survey.h"

#include <algorithm>

#include "sys/mount.h"
#include "sys/tree.h"
#include "workspace/databases.h"
#include "workspace/file_merge.h"
#include "workspace/git/index.h"
#include "workspace/git/layout.h"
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
  Surveyor(const StagedTree& tree, const StagedTree& workspace, const SurveyOptions& options)
      : tree_(tree), options_(options), versions_(tree, workspace) {}

  Survey run() {
    // The room to spare is for git's files, as growing the list would briefly double it.
    const size_t count = std::ranges::count_if(manifest_.rows(), [](const Manifest::Row& row) {
      return row.entry.has(ManifestEntry::changed);
    });
    result_.changes.reserve(count + count / 8);
    manifest_.for_each_with(ManifestEntry::changed, [this](const std::string& path, const auto&) {
      if (is_within_any(path, hidden_)) return;
      paths_.insert(path);
      while (!paths_.empty() && !PathOrder()(path, *paths_.begin())) compare_next();
    });
    while (!paths_.empty()) compare_next();
    keep_directories_with_new_files();
    add_missing_directories();
    group_databases(versions_, result_.changes);
    merge_files(versions_, options_, result_);
    restore_real_content(tree_, versions_, result_.changes);
    merge_git(versions_, options_, result_);
    return std::move(result_);
  }

 private:
  // Comparing a directory can add its entries, which sort later.
  void compare_next() { compare_entry(paths_.extract(paths_.begin()).value()); }

  void compare_entry(const std::string& path) {
    ManifestEntry entry = manifest_.at(path);
    const Stamp staged = applicable(entry.staged);
    const bool is_beneath_absent = !absent_.empty() && is_within(path, absent_);
    const Stamp now = is_beneath_absent ? Stamp() : host_.stamp(path);
    if (!is_beneath_absent && !now.is_directory()) absent_ = path;
    if (staged.is_directory() && is_spare_directory(path) && !manifest_.header.layers.empty())
      result_.spare_directories.insert(path);
    if (!staged.exists() && !entry.base.exists() && now.exists() && may_stay(path))
      return static_cast<void>(new_on_host_.insert(path));
    if (!staged.is_directory() && now.is_directory()) add_host_entries(path);
    // The host may prune an object that it has today, so the sandbox's own copy stays a change.
    const bool is_object = tree_.is_among_shared_objects(path);
    if (!versions_.reconcile(path, entry, now)) {
      if (is_object) entry.base = now;
      add_change(path, staged, now, entry);
    }
    if (!is_object) manifest_.set(path, entry);
  }

  // As in git, the host's new file outlives the sandbox's deletion of its directory. It cannot if a
  // file takes the directory's place, and a repository is deleted whole or not at all.
  bool may_stay(std::string_view path) {
    if (git_directory_around(tree_.shown_path(path))) return false;
    while (!path.empty() && !manifest_.at(path).staged.exists()) path = parent_of(path);
    return manifest_.at(path).staged.is_directory();
  }

  void keep_directories_with_new_files() {
    for (Change& change : new_on_host_.empty() ? std::span<Change>() : result_.changes) {
      const auto next = new_on_host_.lower_bound(change.path);
      if (next == new_on_host_.end() || !is_within(*next, change.path)) continue;
      change.keeps_directory = true;
      change.conflict = Conflict::none;
    }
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
    if (staged.is_directory() && is_free(path, now)) change.conflict = Conflict::none;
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

  // As in git, a directory that the host has removed comes back for the sandbox's files.
  [[nodiscard]] bool is_free(const std::string& directory, const Stamp& now) const {
    return !now.exists() && !git_directory_around(tree_.shown_path(directory));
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
        const Conflict conflict = now.exists() ? Conflict::changed : Conflict::deleted;
        changes.push_back({directory, now, versions_.staged().stamp(directory),
                           is_free(directory, now) ? Conflict::none : conflict});
      }
    }
    if (changes.size() > count) std::ranges::sort(changes, PathOrder(), &Change::path);
  }

  const StagedTree& tree_;
  const SurveyOptions& options_;
  Versions versions_;
  TreeReader& host_ = versions_.host();
  Manifest& manifest_ = tree_.manifest();
  const PathSet hidden_ = tree_.hidden();
  PathSet paths_;        // still to be compared
  PathSet new_on_host_;  // beneath directories that the sandbox has deleted
  std::string absent_;   // the last path at which the host had no directory
  Survey result_;
  int64_t budget_ = kFingerprintBudget;
  std::optional<PathSet> unremovable_;
};

}  // namespace

Survey survey(const StagedTree& tree, const StagedTree& workspace, const SurveyOptions& options) {
  if (!tree.manifest().has_any(ManifestEntry::changed)) return {};
  return Surveyor(tree, workspace, options).run();
}

std::vector<Survey> survey_trees(std::span<const StagedTree> trees, const SurveyOptions& options) {
  const auto survey_each = [&] {
    std::vector<Survey> surveys;
    surveys.reserve(trees.size());
    for (const StagedTree& tree : trees) surveys.push_back(survey(tree, trees.front(), options));
    return surveys;
  };
  std::vector<Survey> surveys = survey_each();
  if (std::ranges::any_of(surveys, &Survey::is_outdated)) surveys = survey_each();
  return surveys;
}

}  // namespace cordon::workspace
