#include "workspace/turn_return.h"

#include <algorithm>

#include "workspace/git/holds.h"
#include "workspace/git/index.h"
#include "workspace/git/layout.h"
#include "workspace/ignored_directories.h"
#include "workspace/versions.h"

namespace cordon::workspace {
namespace {

class ReturnPlanner {
 public:
  ReturnPlanner(const StagedTree& tree, const ReturnPoint& point, ContentStore& store)
      : tree_(tree), point_(point), store_(store) {}

  ReturnPlan plan() {
    choose_git_states();
    now_.for_each_with(ManifestEntry::changed, [this](const auto& path, const auto& entry) {
      if (!then_.contains(path)) drop(path, entry);
    });
    for (const std::string& top : restored_) remove_later_positions(top);
    for (const auto& [path, entry] : then_) {
      if (stays_applied(path, entry)) {
        if (now_.at(path).has(ManifestEntry::changed)) drop(path, now_.at(path));
      } else {
        bring_back(path, entry);
      }
    }
    for (const auto& [path, applied] : point_.applied) {
      if (!is_in_git(path) && !is_within_any(path, hidden_)) revert(path, applied);
    }
    for (const std::string& path : placed_) make_parents(path);
    store_.commit();
    return std::move(plan_);
  }

 private:
  [[nodiscard]] bool is_in_git(std::string_view path) const {
    return git_directory_around(tree_.shown_path(path)).has_value();
  }

  [[nodiscard]] bool is_in(const PathSet& repositories, std::string_view path) const {
    const std::optional<std::string_view> top = repository_of_state(tree_, path);
    return top && repositories.contains(*top);
  }

  bool host_is_at_base(const std::string& path, const ManifestEntry& entry) {
    return versions_.host_is_at_base(path, entry, versions_.host().stamp(path));
  }

  // A repository's position returns whole, with its old bases, so that the host's later commits
  // wait or arrive by the usual rules. Once one has been applied, the host's is the only right one.
  void choose_git_states() {
    for (const auto& [path, applied] : point_.applied) {
      if (is_git_position(tree_, path)) from_host_.emplace(*repository_of_state(tree_, path));
    }
    plan_.keeps_git = !from_host_.empty();
    const bool has_own_work = std::ranges::any_of(
        then_, [](const auto& each) { return each.second.has(ManifestEntry::changed); });
    for (const auto& [path, entry] : then_) {
      if (entry.staged.is_directory() || !is_git_position(tree_, path)) continue;
      const std::string top(*repository_of_state(tree_, path));
      if (!from_host_.contains(top)) restored_.insert(top);
      if (from_host_.contains(top) || can_restore_position(path, entry)) continue;
      if (has_own_work || now_.header.is_snapshot)
        fail("its checkpoint lacks {}, and your repository has moved on since", shown(path));
      restored_.erase(top);
      from_host_.insert(top);
    }
  }

  bool can_restore_position(const std::string& path, const ManifestEntry& entry) {
    const ManifestEntry now = now_.at(path);
    if (!entry.staged.exists() || entry.staged == now.staged || store_.has(entry.staged))
      return true;
    if (entry.has(ManifestEntry::changed)) return now.base == entry.base;
    return is_still_as(entry, now) || host_is_at_base(path, entry);
  }

  static bool is_still_as(const ManifestEntry& then, const ManifestEntry& now) {
    return !then.has(ManifestEntry::changed) && !now.has(ManifestEntry::changed) &&
           now.staged.exists() && now.base == then.base;
  }

  void remove_later_positions(const std::string& top) {
    now_.for_each(top, [&](const std::string& path, const ManifestEntry& entry) {
      if (!entry.staged.is_directory() && !entry.has(ManifestEntry::omitted) &&
          !then_.contains(path) && is_git_position(tree_, path))
        target_.set(path, {});
    });
  }

  [[nodiscard]] bool stays_applied(const std::string& path, const ManifestEntry& entry) const {
    if (point_.applied.contains(path)) return !is_within(path, tree_.objects_path());
    if (!is_in(from_host_, path)) return false;
    // A branch or a stash that never left the sandbox fits any HEAD.
    return !entry.has(ManifestEntry::changed) || entry.base.exists() ||
           ("/" + path).find("/refs/") == std::string::npos;
  }

  [[nodiscard]] bool stays_directory(std::string_view path) const {
    const ManifestEntry now = now_.at(path);
    const auto then = then_.find(path);
    const bool has_entry = then != then_.end() && !point_.applied.contains(path);
    return now.staged.is_directory() && (has_entry ? then->second.staged : now.base).is_directory();
  }

  void drop(const std::string& path, ManifestEntry entry) {
    if (is_temporary_in_git(tree_, path) || is_within_any(path, hidden_)) return;
    const std::string_view ignored = ignored_.around(parent_of(path));
    if (!ignored.empty() && stays_directory(ignored)) {
      if (plan_.ignored.empty() || plan_.ignored.back() != ignored)
        plan_.ignored.emplace_back(ignored);
      return;
    }
    if (is_in(from_host_, path) && is_git_position(tree_, path) && entry.base.is_file()) {
      if (take_from_host(path, entry)) return;
      // The other files of a snapshot would stay behind the new HEAD.
      if (now_.header.is_snapshot)
        fail("its commits were applied, and your repository has moved on since");
    }
    if (!stays_directory(path)) return target_.set(path, {.flags = ManifestEntry::wanted});
    entry.staged = entry.base;
    entry.set(ManifestEntry::changed, false);
    target_.set(path, entry);
  }

  // At once, since the next refresh may come after another commit on the host.
  bool take_from_host(const std::string& path, ManifestEntry entry) {
    const std::optional<std::string> content =
        host_is_at_base(path, entry) ? versions_.screened_host_text(path, kMaxIndexBytes)
                                     : std::nullopt;
    if (!content) return false;
    entry.staged = keep(path, entry.base.mode, *content);
    entry.set(ManifestEntry::changed, false);
    place(path, entry);
    return true;
  }

  void bring_back(const std::string& path, const ManifestEntry& entry) {
    const ManifestEntry now = now_.at(path);
    const bool is_changed = entry.has(ManifestEntry::changed);
    const bool is_as_host = !is_changed && !now.has(ManifestEntry::changed);
    if (is_within_any(path, hidden_) || (is_as_host && now.staged.is_directory()) ||
        is_still_as(entry, now))
      return;
    if (leaf_stamp(entry.staged).exists() && entry.staged != now.staged &&
        !store_.has(entry.staged)) {
      if (is_changed || !take_from_host(path, entry)) plan_.unsaved.push_back(path);
      return;
    }
    if (entry.staged.is_directory() && !now.staged.is_directory() && !entry.base.exists() &&
        !ignored_.around(path).empty())
      return plan_.unsaved.push_back(path + "/");
    // Under the host's HEAD, the file would take back what the host has committed to it.
    if (point_.has_applied_git && is_changed && leaf_stamp(entry.base).exists() &&
        !is_in_git(path) && !host_is_at_base(path, entry))
      fail("its commits were applied, and you have changed {} since", shown(path));
    place(path, entry);
  }

  // Stages the earlier version of an applied file, unless that would take back the user's edits.
  void revert(const std::string& path, const AppliedPath& applied) {
    const std::optional<Stamp> earlier = version_then(path, applied);
    if (earlier && (*earlier == leaf_stamp(applied.staged) || is_version(*earlier, applied.after)))
      return;
    const Stamp host = versions_.host().stamp(path);
    if (earlier && host_has(path, host, *earlier)) return;
    ManifestEntry entry{.base = applied.after.stamp};
    entry.set_fingerprint(applied.after.fingerprint);
    const auto then = then_.find(path);
    const bool is_from_then =
        then == then_.end() || BaseVersion::of(then->second).is_same_as(applied.before);
    if (!earlier || !is_from_then || applied.is_final || host.is_directory() ||
        (earlier->exists() && !store_.has(*earlier)) || !host_is_at_base(path, entry) ||
        (earlier->exists() && is_beneath_file(path)))
      return plan_.applied.push_back(path);
    entry.base = host;
    entry.host_inode = host.inode;
    entry.staged = *earlier;
    entry.set(ManifestEntry::changed);
    place(path, entry);
    plan_.reverted.push_back(path);
  }

  std::optional<Stamp> version_then(const std::string& path, const AppliedPath& applied) {
    if (const auto then = then_.find(path); then != then_.end())
      return leaf_stamp(then->second.staged);
    if (!leaf_stamp(applied.before.stamp).exists()) return Stamp();
    const auto replaced = point_.replaced.find(path);
    if (replaced == point_.replaced.end()) return std::nullopt;
    // A shared file has no fingerprint.
    const bool is_base = applied.before.fingerprint.empty()
                             ? replaced->second.size == applied.before.stamp.size
                             : is_version(replaced->second, applied.before);
    return is_base ? std::optional(replaced->second) : std::nullopt;
  }

  bool is_version(const Stamp& stored, const BaseVersion& version) {
    const bool is_known = stored.exists() && store_.has(stored);
    return version.is_same_as({stored, is_known ? fingerprint(store_.open(stored)) : ""});
  }

  bool host_has(const std::string& path, const Stamp& host, const Stamp& stored) {
    if (!stored.exists()) return !leaf_stamp(host).exists();
    return host.preserved_mode() == stored.preserved_mode() && host.size == stored.size &&
           store_.has(stored) && (host.is_link() || versions_.is_readable_on_host(path)) &&
           same_bytes(store_.open(stored), versions_.host().open(path));
  }

  bool is_beneath_file(std::string_view path) {
    for (auto above = parent_of(path); !above.empty(); above = parent_of(above)) {
      if (leaf_stamp(target_.at(above).staged).exists()) return true;
    }
    return false;
  }

  void place(const std::string& path, ManifestEntry entry) {
    const Stamp stamp = entry.staged;
    if (leaf_stamp(stamp).exists() && stamp.modified == 0 && stamp != now_.at(path).staged)
      entry.staged = keep(path, stamp.mode, read_all(store_.open(stamp)));
    entry.set(ManifestEntry::below | ManifestEntry::shared, false);
    target_.set(path, entry);
    if (stamp.exists()) placed_.push_back(path);
  }

  // Files with the same stamp would be restored as hard links.
  Stamp keep(const std::string& path, uint32_t mode, std::string_view content) {
    Stamp stamp = stamp_of_content(mode, content);
    stamp.inode ^= stamp_of_content(mode, path).inode;
    stamp.modified = 1;
    if (!store_.has(stamp)) store_.add_content(stamp, content);
    return stamp;
  }

  // An apply, or the user after it, may have removed them.
  void make_parents(std::string_view path) {
    for (auto above = parent_of(path); !above.empty(); above = parent_of(above)) {
      const std::string directory(above);
      ManifestEntry entry = target_.at(directory);
      if (entry.staged.exists()) return;
      if (!entry.has(ManifestEntry::changed)) entry = {.base = versions_.host().stamp(directory)};
      entry.staged = entry.base.is_directory() ? entry.base : Stamp{S_IFDIR | 0755};
      entry.set(ManifestEntry::changed, entry.staged != entry.base);
      target_.set(directory, entry);
    }
  }

  [[nodiscard]] std::string shown(const std::string& path) const { return tree_.shown_path(path); }

  const StagedTree& tree_;
  const ReturnPoint& point_;
  ContentStore& store_;
  const OwnChanges& then_ = point_.then;
  Manifest& now_ = tree_.manifest();
  const PathSet hidden_ = tree_.hidden();
  ReturnPlan plan_{now_};
  Manifest& target_ = plan_.target;
  IgnoredDirectories ignored_{tree_, true};
  Versions versions_{tree_, tree_};
  PathSet restored_;   // the git directories that get their position of that time
  PathSet from_host_;  // those that get the host's
  std::vector<std::string> placed_;
};

}  // namespace

BaseVersion BaseVersion::of(const ManifestEntry& entry) {
  if (!entry.has_fingerprint()) return {entry.base, ""};
  return {entry.base, {entry.fingerprint.begin(), entry.fingerprint.end()}};
}

bool BaseVersion::is_same_as(const BaseVersion& other) const {
  return leaf_stamp(stamp) == leaf_stamp(other.stamp) ||
         (stamp.preserved_mode() == other.stamp.preserved_mode() && !fingerprint.empty() &&
          fingerprint == other.fingerprint);
}

void AppliedPath::append(const AppliedPath& later) {
  is_final |= later.is_final || !after.is_same_as(later.before);
  after = later.after;
  staged = later.staged;
}

AppliedPaths find_applied_paths(const StagedTree& tree, const OwnChanges& own) {
  AppliedPaths applied;
  for (const auto& [path, before] : own) {
    const ManifestEntry after = tree.manifest().at(path);
    if (!before.has(ManifestEntry::changed) || is_within(path, tree.objects_path()) ||
        (after.has(ManifestEntry::changed) && after.base == before.base))
      continue;
    applied[path] = {BaseVersion::of(before), BaseVersion::of(after),
                     after.has(ManifestEntry::changed) ? after.base : before.staged,
                     before.has(ManifestEntry::masked)};
  }
  return applied;
}

ReturnPlan plan_return(const StagedTree& tree, const ReturnPoint& point, ContentStore& store) {
  return ReturnPlanner(tree, point, store).plan();
}

Restored return_to(const StagedTree& tree, Manifest target, Fd storage, const ContentStore& store) {
  return restore_tree(tree,
                      SavedTree::with_new_times(std::move(target), std::move(storage), store));
}

}  // namespace cordon::workspace
