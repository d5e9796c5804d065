#include "confine/cover_watch.h"

#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <set>

namespace cordon {
namespace {

using Kind = Mount::Kind;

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
  if (!one || !other) return !one && !other;
  const Stat first = stat_of(one);
  const Stat second = stat_of(other);
  return first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

}  // namespace

bool CoverWatch::is_needed(const Plan& plan) {
  return std::ranges::any_of(
      plan.mounts, [](const Mount& mount) { return mount.is_watched || mount.is_layered; });
}

// gVisor's mounts are not visible from the host, so there replacements are detected in the host's
// own tree.
CoverWatch::CoverWatch(const Plan& plan, const StartedGuest& guest) {
  raise_descriptor_limit();
  const bool sees_mounts = !plan.guarantees.emulates_kernel;
  const pid_t pid = guest.process.pid();
  const std::string root_path = sees_mounts ? fmt::format("/proc/{}/root{}", pid, guest.view) : "/";
  const Fd root = guest.root ? duplicate(guest.root) : open_file(kCurrentFolder, root_path, O_PATH);
  std::set<std::string_view> shown;
  for (const Mount& mount : plan.mounts) {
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
      tree.covers.push_back(&mount);
    } else {
      tree.held[std::string(path)].step = &mount;
    }
    while (!path.empty()) tree.held[std::string(path = parent_of(path))].is_on_the_way = true;
  }
  needs_polling_ = !layers_.empty();  // overlayfs does not notice changes in its layers
  if (sees_mounts) join_mounts(pid, root);
  // A nested sandbox has its own copies of the mounts, which cannot be restored from here.
  if (plan.filter.allow_nesting && !plan.guarantees.kernel) blanks_.reset();
  for (auto& [target, tree] : trees_) follow_replacements(tree, true);
  restore();
}

// An ordinary user cannot join the container of a daemon that runs as root.
void CoverWatch::join_mounts(pid_t guest, FdRef root) {
  const Fd mounts = try_open(kCurrentFolder, fmt::format("/proc/{}/ns/mnt", guest), O_RDONLY);
  const Fd owner(ioctl(mounts.get(), NS_GET_USERNS));
  // Errors are ignored: setns also fails if the caller is in that user namespace already.
  if (owner) setns(owner.get(), CLONE_NEWUSER);
  if (setns(mounts.get(), CLONE_NEWNS) < 0) {
    if (!layers_.empty()) fail_errno("join the sandbox's mounts");
    return;
  }
  if (trees_.empty()) return;
  const Fd parts = new_filesystem("tmpfs", {{"mode", "755"}}, kInertMount);
  umask(022);
  blanks_ = Blanks::make(parts);
  make_folder(parts, "pins", 0);
  restrict_mount(parts, kReadOnlyMount, kSpareFolder);
  attach_mount(parts, open_beneath(root, relative_to(kSpareFolder, "/"), O_PATH), "", kSpareFolder);
  pins_ = open_beneath(parts, "pins", O_PATH);
}

const Blanks& CoverWatch::blanks_for(const Mount& step) const {
  if (blanks_) return *blanks_;
  fail("{} was replaced on the host, and this sandbox cannot {} the new one; start it again",
       step.target, step.kind == Kind::mask ? "hide" : "protect");
}

void CoverWatch::restore() {
  while (signals_.next()) {
  }
  for (const Fd& layer : layers_) refresh_overlay(layer);
  for (auto& [target, tree] : trees_) {
    restore_covers(target, tree);
    // A new directory may have been filled before it was watched.
    if (follow_replacements(tree, false)) restore_covers(target, tree);
  }
}

void CoverWatch::restore_covers(const std::string& target, const Tree& tree) const {
  for (const Mount* step : tree.covers) {
    const Fd entry = open_entry(tree.top, relative_to(step->target, target));
    if (!entry || is_mount_point(entry)) continue;
    if (step->is_link && !blanks_ && S_ISLNK(stat_of(entry).st_mode)) continue;
    const Blanks& blanks = blanks_for(*step);
    try {
      step->kind == Kind::mask ? blanks.cover(entry, step->target)
                               : attach_mount(clone_mounts(entry, kReadOnlyMount, step->target),
                                              entry, "", step->target);
    } catch (const Error& error) {
      if (error.code() != ENOENT) throw;  // ENOENT: replaced again, so another event follows
    }
  }
}

// Returns whether anything was replaced.
bool CoverWatch::follow_replacements(Tree& tree, bool is_first) {
  bool has_changed = false;
  for (auto& [path, held] : tree.held) {
    Fd now = open_entry(tree.top, path);
    if (is_same_entry(now, held.file)) continue;
    has_changed = true;
    held.file = std::move(now);
    if (!held.file) continue;
    if (held.is_on_the_way) hear_of_entries(held);
    if (held.step == nullptr || is_first) continue;
    try {
      blanks_for(*held.step)
          .pin(open_beneath(tree.top, parent_of(path), O_PATH), name_of(path), pins_,
               held.step->target);
    } catch (const Error& error) {
      if (error.code() != ENOENT) throw;
    }
  }
  return has_changed;
}

// Falls back to polling if the directory cannot be read, or the kernel lacks dnotify.
void CoverWatch::hear_of_entries(Held& held) {
  if (!S_ISDIR(stat_of(held.file).st_mode)) return;
  Fd folder = try_open(held.file, ".", kOpenFolder);
  if (folder && fcntl(folder.get(), F_NOTIFY, DN_CREATE | DN_RENAME | DN_MULTISHOT) == 0) {
    held.file = std::move(folder);
  } else {
    needs_polling_ = true;
  }
}

}  // namespace cordon
