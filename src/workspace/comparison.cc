#include "workspace/comparison.h"

#include "workspace/git/ignore.h"
#include "workspace/git/layout.h"
#include "workspace/versions.h"

namespace cordon::workspace {

ChangeSet compare_trees(const OtherTree& other, const StagedTree& tree) {
  ChangeSet set;
  TreeReader own = tree.reader();
  TreeReader host(tree.host());
  GitIgnore ignore(tree.host());
  const TrackedFiles tracked(tree.host_path());
  const PathSet hidden = tree.hidden();
  const auto compare = [&](std::string_view name, const ManifestEntry& then,
                           const ManifestEntry& now) {
    constexpr uint64_t kWritten = ManifestEntry::changed | ManifestEntry::adopted;
    if (then.staged == now.staged || git_directory_around(name) || is_within_any(name, hidden))
      return;
    // A deletion that has been applied leaves no entry.
    if (!then.has(kWritten) && !now.has(kWritten) && (!now.is_blank() || host.stat(name))) return;
    Change change{std::string(name), applicable(then.staged), applicable(now.staged)};
    if (!change.before.exists() && !change.after.exists()) return;
    if (change.before.mode == change.after.mode && change.before.size == change.after.size &&
        same_bytes(other.open(change.path), own.open(change.path)))
      return;
    const size_t part = ignore.ignored_part(name, change.after.is_directory());
    if (change.after.exists() && (part < name.size() || !change.before.exists()) &&
        !tracked.has(name))
      change.ignored_part = part;
    set.changes.push_back(std::move(change));
  };
  compare_manifests(other.manifest, tree.manifest(), compare);
  return set;
}

}  // namespace cordon::workspace
