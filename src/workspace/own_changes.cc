#include "workspace/own_changes.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "workspace/bases.h"
#include "workspace/git/holds.h"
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

void add_with_parents(OwnChanges& changes, const Manifest& manifest, const std::string& path,
                      const ManifestEntry& entry) {
  changes.insert_or_assign(changes.end(), path, entry);
  for (auto above = parent_of(path); !above.empty() && !changes.contains(above);
       above = parent_of(above))
    changes.emplace(above, manifest.at(above));
}

// Of the tree's own repository, and of each nested one that has changes.
void add_git_positions(OwnChanges& changes, const StagedTree& tree) {
  Manifest& manifest = tree.manifest();
  PathSet tops = {tree.is_git_directory() ? "" : ".git"};
  for (const auto& [path, entry] : changes) {
    if (entry.staged.is_directory() && !tree.is_git_directory()) tops.insert(join(path, ".git"));
  }
  for (const std::string& top : tops) {
    if (!top.empty() && !manifest.at(top).staged.is_directory()) continue;
    manifest.for_each(top, [&](const std::string& path, const ManifestEntry& entry) {
      if (!entry.staged.is_directory() && !entry.has(ManifestEntry::omitted) &&
          is_git_position(tree, path))
        add_with_parents(changes, manifest, path, entry);
    });
  }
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
      steps.has_work |= steps.moves_refs;
      return;
    }
    steps.has_work |= !ignored_.has_file(path);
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
  IgnoredDirectories ignored_{tree_, true};
  std::optional<Versions> versions_;
};

}  // namespace

bool is_git_position(const StagedTree& tree, std::string_view path) {
  const std::optional<std::string_view> top = repository_of_state(tree, path);
  if (!top) return false;
  const std::string inner(relative_to(path, *top));
  if (is_temporary_git_file(inner)) return false;
  // A submodule or a linked work tree has its own beneath the top.
  const std::string slashed = "/" + inner;
  const size_t refs = std::min(slashed.find("/refs/"), slashed.find("/reftable/"));
  if (slashed.find("/logs/") < refs) return false;
  const std::string_view name = base_name(inner);
  return refs != std::string::npos || name == "index" || name.starts_with("sharedindex.") ||
         name == "packed-refs" || (name.ends_with("HEAD") && !is_auxiliary_git_file(name));
}

bool is_temporary_in_git(const StagedTree& tree, std::string_view path) {
  const std::optional<std::string> inner = inside_git(tree, path);
  return inner && is_temporary_git_file(*inner);
}

Stamp leaf_stamp(const Stamp& stamp) {
  return stamp.is_file() || stamp.is_link() ? stamp : Stamp();
}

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
    add_with_parents(changes, manifest, path, entry);
  });
  add_git_positions(changes, tree);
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
    if (!entry.has(ManifestEntry::changed)) continue;
    const auto earlier = then.find(path);
    finder.add(path, earlier != then.end() ? &earlier->second : nullptr, entry);
  }
  for (const auto& [path, earlier] : then) {
    const ManifestEntry entry = tree.manifest().at(path);
    if (!earlier.has(ManifestEntry::changed) ||
        (entry.has(ManifestEntry::changed) && now.contains(path)))
      continue;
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

}  // namespace cordon::workspace
