#include "confine/mount_watch.h"

#include <algorithm>
#include <set>

namespace cordon::confine {
namespace {

using Kind = plan::Mount::Kind;

// Empty if the path does not exist, or leads through a symlink.
Fd open_entry(FdRef top, std::string_view path) {
  Fd entry = try_open_beneath(top, path, O_PATH | O_NOFOLLOW);
  if (!entry && errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
    fail_errno("look at {}", path);
  return entry;
}

bool is_mount_point(FdRef entry) {
  struct statx status {};
  check(statx(entry.get(), "", AT_EMPTY_PATH, 0, &status), "check a watched mount");
  return (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

bool is_same_entry(const Fd& one, const Fd& other) {
  return one && other ? is_same_file(stat_of(one), stat_of(other)) : !one && !other;
}

}  // namespace

bool MountWatch::is_needed(const plan::Plan& plan) {
  return std::ranges::any_of(
      plan.mounts, [](const plan::Mount& mount) { return mount.is_watched || mount.is_layered; });
}

// gVisor's mounts are not visible from the host, so there replacements are detected in the host's
// own tree.
MountWatch::MountWatch(const plan::Plan& plan, const StartedGuest& guest) {
  raise_descriptor_limit();
  const bool sees_mounts = plan.supervision.sees_mounts;
  const pid_t pid = guest.process.pid();
  const std::string root_path = sees_mounts ? fmt::format("/proc/{}/root{}", pid, guest.view) : "/";
  const Fd root =
      guest.root ? duplicate(guest.root) : open_file(kCurrentDirectory, root_path, O_PATH);
  std::set<std::string_view> shown;
  for (const plan::Mount& mount : plan.mounts) {
    if (mount.kind == Kind::host) shown.insert(mount.target);
    if (mount.is_layered)
      layers_.push_back(open_beneath(root, relative_to(mount.target, "/"), O_PATH));
    if (!mount.is_watched) continue;
    std::string_view top = parent_of(mount.target);
    while (!shown.contains(top)) top = parent_of(top);
    Tree& tree = trees_[std::string(top)];
    if (!tree.top) tree.top = open_beneath(root, relative_to(top, "/"), O_PATH);
    std::string_view path = relative_to(mount.target, top);
    if (sees_mounts && mount.kind != Kind::pin) {
      tree.mounts_to_restore.push_back(&mount);
    } else {
      tree.watched[std::string(path)].step = &mount;
    }
    while (!path.empty()) tree.watched[std::string(path = parent_of(path))].is_ancestor = true;
  }
  needs_polling_ = !layers_.empty();  // overlayfs does not notice changes in its layers
  if (sees_mounts) join_mounts(pid, root);
  if (!plan.supervision.can_restore_masks) empty_nodes_.reset();
  for (auto& [target, tree] : trees_) follow_replacements(tree, true);
  restore();
}

// An ordinary user cannot join the container of a daemon that runs as root.
void MountWatch::join_mounts(pid_t guest, FdRef root) {
  if (!try_join_mounts(guest)) {
    if (!layers_.empty()) fail_errno("join the sandbox's mounts");
    return;
  }
  if (trees_.empty()) return;
  const Fd parts = new_filesystem("tmpfs", {{"mode", "755"}}, kInertMount);
  umask(022);
  empty_nodes_ = EmptyNodes::make(parts);
  make_directory(parts, "pins", 0);
  restrict_mount(parts, kReadOnlyMount, plan::kSpareDirectory);
  attach_mount(parts, open_beneath(root, relative_to(plan::kSpareDirectory, "/"), O_PATH), "",
               plan::kSpareDirectory);
  pins_ = open_beneath(parts, "pins", O_PATH);
}

const EmptyNodes& MountWatch::empty_nodes_for(const plan::Mount& step) const {
  if (empty_nodes_) return *empty_nodes_;
  fail("{} was replaced on the host, and this sandbox cannot {} the new one; start it again",
       step.target, step.kind == Kind::mask ? "hide" : "protect");
}

void MountWatch::restore() {
  while (signals_.next()) {
  }
  for (const Fd& layer : layers_) refresh_overlay(layer, true);
  for (auto& [target, tree] : trees_) {
    restore_mounts(target, tree);
    // A new directory may have been filled before it was watched.
    if (follow_replacements(tree, false)) restore_mounts(target, tree);
  }
}

void MountWatch::restore_mounts(const std::string& target, const Tree& tree) const {
  for (const plan::Mount* step : tree.mounts_to_restore) {
    const Fd entry = open_entry(tree.top, relative_to(step->target, target));
    if (!entry || is_mount_point(entry)) continue;
    if (step->is_link && !empty_nodes_ && S_ISLNK(stat_of(entry).st_mode)) continue;
    const EmptyNodes& empty_nodes = empty_nodes_for(*step);
    try {
      step->kind == Kind::mask ? empty_nodes.cover(entry, step->target)
                               : attach_mount(clone_mounts(entry, kReadOnlyMount, step->target),
                                              entry, "", step->target);
    } catch (const Error& error) {
      if (error.code() != ENOENT) throw;  // ENOENT: replaced again, so another event follows
    }
  }
}

// Returns whether anything was replaced.
bool MountWatch::follow_replacements(Tree& tree, bool is_first) {
  bool has_changed = false;
  for (auto& [path, watched] : tree.watched) {
    Fd now = open_entry(tree.top, path);
    if (is_same_entry(now, watched.file)) continue;
    has_changed = true;
    watched.file = std::move(now);
    if (!watched.file) continue;
    if (watched.is_ancestor) watch_entries(watched);
    if (watched.step == nullptr || is_first) continue;
    try {
      empty_nodes_for(*watched.step)
          .pin(open_beneath(tree.top, parent_of(path), O_PATH), base_name(path), pins_,
               watched.step->target);
    } catch (const Error& error) {
      if (error.code() != ENOENT) throw;
    }
  }
  return has_changed;
}

// Falls back to polling if the directory cannot be read, or the kernel lacks dnotify.
void MountWatch::watch_entries(WatchedEntry& watched) {
  if (!S_ISDIR(stat_of(watched.file).st_mode)) return;
  Fd directory = try_open(watched.file, ".", kOpenDirectory);
  if (directory && fcntl(directory.get(), F_NOTIFY, DN_CREATE | DN_RENAME | DN_MULTISHOT) == 0) {
    watched.file = std::move(directory);
  } else {
    needs_polling_ = true;
  }
}

}  // namespace cordon::confine
