#include "workspace/own_changes.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "workspace/bases.h"
#include "workspace/git/layout.h"
#include "workspace/ignored_directories.h"

namespace cordon::workspace {
namespace {

// The path relative to the git directory that contains it, if one does.
std::optional<std::string> inside_git(const StagedTree& tree, std::string_view path) {
  const std::string shown = tree.shown_path(path);
  const std::optional<std::string_view> top = git_directory_around(shown);
  return top ? std::optional<std::string>(relative_to(shown, *top)) : std::nullopt;
}

bool is_temporary_in_git(const StagedTree& tree, std::string_view path) {
  const std::optional<std::string> inner = inside_git(tree, path);
  return inner && is_temporary_git_file(*inner);
}

Stamp leaf_stamp(const Stamp& stamp) {
  return stamp.is_file() || stamp.is_link() ? stamp : Stamp();
}

class StepFinder {
 public:
  StepFinder(const StagedTree& tree, uint64_t max_base_bytes, const BaseSink& sink)
      : tree_(tree), room_(max_base_bytes), sink_(sink) {}

  // Without `then`, the sandbox had the version that `now` is based on.
  void add(const std::string& path, const ManifestEntry* then, const ManifestEntry& now) {
    const Stamp base = now.has(ManifestEntry::omitted) ? Stamp() : now.base;
    FileStep step{path, leaf_stamp(then != nullptr ? then->staged : base), leaf_stamp(now.staged)};
    if (step.before == step.after) return;
    if (const std::optional<std::string> inner = inside_git(tree_, path)) {
      steps.moves_refs |= stores_refs(*inner);
      return;
    }
    if (!base.exists() && ignore_.ignored_part(path, false) != 0) return;
    if (then == nullptr && step.before.exists()) step.before = take_base(path, now);
    steps.files.push_back(std::move(step));
  }

  Steps steps;

 private:
  Stamp take_base(const std::string& path, const ManifestEntry& entry) {
    const size_t limit = std::min<uint64_t>(room_, kMaxMergedBytes);
    if (entry.base.size > limit) return entry.base;
    if (!versions_) versions_.emplace(tree_, tree_);
    std::optional<std::string> content;
    if (entry.base.is_file()) {
      content = read_base(*versions_, path, limit);
    } else if (versions_->host().stamp(path) == entry.base) {
      content = versions_->screened_host_text(path);
    }
    if (!content) return entry.base;
    room_ -= std::min<uint64_t>(room_, content->size());
    const Stamp stamp = stamp_of_content(entry.base.mode, *content);
    sink_(stamp, std::move(*content));
    return stamp;
  }

  const StagedTree& tree_;
  uint64_t room_;
  const BaseSink& sink_;
  GitIgnore ignore_{tree_.host()};
  std::optional<Versions> versions_;
};

// Makes the manifest that a rollback leads to.
class ReturnPlanner {
 public:
  ReturnPlanner(const StagedTree& tree, const OwnChanges& then, const ContentStore& store,
                Returned& result)
      : tree_(tree), then_(then), store_(store), result_(result) {}

  Manifest plan() {
    now_.for_each_with(ManifestEntry::changed, [this](const auto& path, const auto& entry) {
      if (!then_.contains(path)) drop(path, entry);
    });
    for (const auto& [path, entry] : then_) bring_back(path, entry);
    return std::move(target_);
  }

 private:
  [[nodiscard]] bool stays_directory(std::string_view path) const {
    const ManifestEntry now = now_.at(path);
    const auto then = then_.find(path);
    return now.staged.is_directory() &&
           (then != then_.end() ? then->second.staged : now.base).is_directory();
  }

  void drop(const std::string& path, ManifestEntry entry) {
    if (is_temporary_in_git(tree_, path) || is_within_any(path, hidden_)) return;
    const std::string_view ignored = ignored_.around(parent_of(path));
    if (!ignored.empty() && stays_directory(ignored)) {
      if (result_.ignored.empty() || result_.ignored.back() != ignored)
        result_.ignored.emplace_back(ignored);
      return;
    }
    if (!stays_directory(path)) return target_.set(path, {.flags = ManifestEntry::wanted});
    entry.staged = entry.base;
    entry.set(ManifestEntry::changed, false);
    target_.set(path, entry);
  }

  void bring_back(const std::string& path, ManifestEntry entry) {
    const ManifestEntry now = now_.at(path);
    const bool is_as_host = !entry.has(ManifestEntry::changed) && !now.has(ManifestEntry::changed);
    if (is_within_any(path, hidden_) || (is_as_host && now.staged.is_directory())) return;
    if (leaf_stamp(entry.staged).exists() && entry.staged != now.staged &&
        !store_.has(entry.staged))
      return result_.unsaved.push_back(path);
    if (entry.staged.is_directory() && !now.staged.is_directory() && !entry.base.exists() &&
        !ignored_.around(path).empty())
      return result_.unsaved.push_back(path + "/");
    entry.set(ManifestEntry::below | ManifestEntry::shared, false);
    target_.set(path, entry);
  }

  const StagedTree& tree_;
  const OwnChanges& then_;
  const ContentStore& store_;
  Returned& result_;
  Manifest& now_ = tree_.manifest();
  const PathSet hidden_ = tree_.hidden();
  Manifest target_ = now_;
  IgnoredDirectories ignored_{tree_, true};
};

}  // namespace

void look_for_own_changes(const StagedTree& tree, int64_t run_started, const PathSet* directories) {
  IgnoredDirectories ignored(tree, true);
  std::mutex mutex;
  tree.look({.run_started = run_started,
             .directories = directories,
             .is_pruned = [&](const std::string& path) {
               const std::scoped_lock lock(mutex);
               return !ignored.around(path).empty();
             }});
}

OwnChanges list_own_changes(const StagedTree& tree) {
  OwnChanges changes;
  IgnoredDirectories ignored(tree, true);
  Manifest& manifest = tree.manifest();
  manifest.for_each_with(ManifestEntry::changed, [&](const std::string& path, const auto& entry) {
    if (path.empty() || !ignored.around(parent_of(path)).empty() || is_temporary_in_git(tree, path))
      return;
    changes.insert_or_assign(changes.end(), path, entry);
    for (auto above = parent_of(path); !above.empty() && !changes.contains(above);
         above = parent_of(above))
      changes.emplace(above, manifest.at(above));
  });
  return changes;
}

bool have_same_versions(const OwnChanges& one, const OwnChanges& other) {
  return std::ranges::equal(one, other, [](const auto& left, const auto& right) {
    return left.first == right.first && left.second.staged == right.second.staged &&
           left.second.base == right.second.base;
  });
}

Steps find_steps(const StagedTree& tree, const OwnChanges& then, const OwnChanges& now,
                 bool is_own_work, uint64_t max_base_bytes, const BaseSink& sink) {
  StepFinder finder(tree, max_base_bytes, sink);
  for (const auto& [path, entry] : now) {
    const auto earlier = then.find(path);
    finder.add(path, earlier != then.end() ? &earlier->second : nullptr, entry);
  }
  for (const auto& [path, earlier] : then) {
    if (now.contains(path)) continue;
    const ManifestEntry entry = tree.manifest().at(path);
    if (!is_own_work || entry.is_blank() || entry.has(ManifestEntry::adopted))
      finder.add(path, &earlier, entry);
  }
  std::ranges::sort(finder.steps.files, PathOrder(), &FileStep::path);
  return std::move(finder.steps);
}

Stamp stamp_of_content(uint32_t mode, std::string_view content) {
  Stamp stamp{mode, content.size()};
  const std::string hash = fingerprint_of(content);
  std::memcpy(&stamp.inode, hash.data(), sizeof stamp.inode);
  std::memcpy(&stamp.changed, &hash[sizeof stamp.inode], sizeof stamp.changed);
  return stamp;
}

Returned return_to(const StagedTree& tree, const OwnChanges& then, Fd storage,
                   const ContentStore& store) {
  Returned result;
  Manifest target = ReturnPlanner(tree, then, store, result).plan();
  static_cast<Restored&>(result) =
      restore_tree(tree, SavedTree::with_new_times(std::move(target), std::move(storage), store));
  return result;
}

}  // namespace cordon::workspace
