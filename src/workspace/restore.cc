#include "workspace/restore.h"

#include <ranges>

#include "workspace/base_store.h"
#include "workspace/databases.h"
#include "workspace/git/ref_baseline.h"
#include "workspace/tree_writer.h"

namespace cordon::workspace {
namespace {

constexpr uint64_t kLayerFlags = ManifestEntry::below | ManifestEntry::shared;

class Restorer {
 public:
  Restorer(const StagedTree& tree, const SavedTree& saved) : tree_(tree), saved_(saved) {}

  Restored run() {
    link_bases(saved_.storage(), tree_.storage());
    remove_file(tree_.storage(), kRefBaselineFile);
    copy_tree(saved_.storage(), kRefBaselineFile, tree_.storage(), kRefBaselineFile);
    compare_manifests(saved_.manifest(), manifest_,
                      [this](std::string_view path, const ManifestEntry& then,
                             const ManifestEntry& now) { compare(std::string(path), then, now); });
    for (const Item& item : items_ | std::views::reverse) remove_old(item);
    for (const Item& item : items_) place(item);
    for (const Item& item : items_ | std::views::reverse) {
      if (item.then.staged.is_directory() && manifest_.at(item.path).staged.is_directory())
        writer_.set_directory_mode(item.path, item.then.staged.mode);
    }
    // Each link has changed the ctime of all.
    TreeReader own(tree_.files());
    for (const std::string& path : linked_)
      manifest_.edit(path, [&](ManifestEntry& entry) { entry.staged = own.stamp(path); });
    if (!tree_.is_live()) {
      const ManifestHeader& header = saved_.manifest().header;
      manifest_.header.screening = header.screening;
      manifest_.header.alternate = header.alternate;
      manifest_.header.is_snapshot = header.is_snapshot;
    }
    manifest_.header.is_surveyed = false;
    tree_.save();
    return std::move(result_);
  }

 private:
  struct Item {
    std::string path;
    ManifestEntry then;
  };

  void compare(const std::string& path, ManifestEntry then, const ManifestEntry& now) {
    if (path.empty()) return forget_listing(path);
    if (tree_.is_live() && must_stay(path, then, now)) return;
    if (then.has(ManifestEntry::shared) && !then.has(ManifestEntry::changed) &&
        !then.staged.is_directory()) {
      if (now.has(ManifestEntry::changed) || !now.staged.exists())
        items_.push_back({path, {.flags = ManifestEntry::wanted}});
      return;
    }
    if (S_ISSOCK(then.staged.mode)) then.staged = {};
    if (then.staged != now.staged) return items_.push_back({path, then});
    manifest_.set(path, entry_for(then, now));
    if (then.base != now.base) forget_listing(std::string(parent_of(path)));
  }

  bool must_stay(const std::string& path, const ManifestEntry& then, const ManifestEntry& now) {
    const PathSet& mounts = tree_.live()->mount_points;
    const auto next = mounts.lower_bound(path);
    if (is_within_any(path, mounts) ||
        (next != mounts.end() && is_within(*next, path) && !then.staged.is_directory()))
      return true;
    if (then.staged == now.staged) return false;
    // A process may be listening there.
    if (now.staged.is_special()) return true;
    if (!tree_.live()->shows_open_files || !is_in_use(own_, path)) return false;
    if (!is_journal(own_, path)) result_.in_use.push_back(path);
    return true;
  }

  // The saved entry, for the file that the tree has now.
  static ManifestEntry entry_for(ManifestEntry then, const ManifestEntry& now) {
    const bool has_same_base = then.base == now.base;
    then.staged = now.staged;
    then.staged_listing = 0;
    then.flags =
        (then.flags & ~kLayerFlags) | (now.flags & (kLayerFlags | ManifestEntry::decorated));
    if (then.base.is_directory() && !then.has(ManifestEntry::omitted))
      then.host_listing = has_same_base ? now.host_listing : 0;
    return then;
  }

  void forget_listing(const std::string& directory) {
    manifest_.edit(directory, [](ManifestEntry& entry) {
      if (!entry.has(ManifestEntry::omitted)) entry.host_listing = 0;
    });
  }

  void remove_old(const Item& item) {
    const ManifestEntry now = manifest_.at(item.path);
    const Stamp& wanted = item.then.staged;
    if (!now.staged.exists() ||
        (wanted.exists() && wanted.is_directory() == now.staged.is_directory()) ||
        !writer_.remove(item.path, now))
      return;
    writer_.cover(item.path);
    manifest_.set(item.path, {.base = now.base, .flags = ManifestEntry::changed});
    result_.written.push_back(item.path);
  }

  void place(const Item& item) {
    const std::string& path = item.path;
    const Stamp& wanted = item.then.staged;
    ManifestEntry now = manifest_.at(path);
    forget_listing(std::string(parent_of(path)));
    if (now.staged.exists() &&
        (!wanted.exists() || wanted.is_directory() != now.staged.is_directory())) {
      if (!now.staged.is_directory()) result_.in_use.push_back(path);
      return;
    }
    if (wanted.exists() && !manifest_.at(parent_of(path)).staged.is_directory()) return;
    if (wanted.is_directory()) {
      if (!now.staged.exists() && !writer_.make_directory(path, wanted.mode)) return;
      now.staged = wanted;
    } else if (wanted.exists()) {
      const std::optional<Stamp> stamp = put(item, now);
      if (!stamp) return result_.in_use.push_back(path);
      now = {.base = now.base, .staged = *stamp};
    }
    manifest_.set(path, entry_for(item.then, now));
    result_.written.push_back(path);
  }

  std::optional<Stamp> put(const Item& item, ManifestEntry now) {
    const std::string draft = "restored";
    remove_file(writer_.drafts(), draft);
    const auto [first, is_new] = firsts_.try_emplace(item.then.staged, item.path);
    const bool is_linked = !is_new && manifest_.header.layers.empty() &&
                           try_link(tree_.files(), first->second, writer_.drafts(), draft);
    if (!is_linked) saved_.extract(item.path, writer_.drafts(), draft, owner_);
    // Replacing another link to the same file has changed its ctime.
    if (now.staged.exists())
      now.staged.changed = Stamp::of(TreeReader(tree_.files()).stat(item.path)).changed;
    const std::optional<Stamp> stamp = writer_.put(item.path, draft, now);
    if (stamp && is_linked) linked_.insert({first->second, item.path});
    if (!stamp && is_new) firsts_.erase(first);
    return stamp;
  }

  const StagedTree& tree_;
  const SavedTree& saved_;
  Manifest& manifest_ = tree_.manifest();
  TreeReader own_{tree_.files()};
  TreeWriter writer_{tree_};
  const Owner owner_ = owner_of(stat_of(tree_.files()));
  std::vector<Item> items_;
  std::unordered_map<Stamp, std::string, StampHash> firsts_;
  PathSet linked_;
  Restored result_;
};

}  // namespace

Restored restore_tree(const StagedTree& tree, const SavedTree& saved) {
  return Restorer(tree, saved).run();
}

}  // namespace cordon::workspace
