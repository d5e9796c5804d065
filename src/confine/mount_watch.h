// The kernel detaches a mount when the host replaces the file beneath it, as an editor does when it
// saves. MountWatch restores the plan's watched mounts, and refreshes its read-only overlays.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "confine/mount_points.h"
#include "confine/started_guest.h"
#include "sys/signals.h"

namespace cordon::confine {

class MountWatch {
 public:
  static bool is_needed(const plan::Plan& plan);

  // The guest must not have started a command yet. The calling process joins the guest's mount
  // namespace, if it can.
  MountWatch(const plan::Plan& plan, const StartedGuest& guest);

  // Becomes readable when a directory on the way to a watched path has a new entry.
  [[nodiscard]] FdRef events() const { return signals_.fd(); }
  // Whether `restore` must also be called periodically.
  [[nodiscard]] bool needs_polling() const { return needs_polling_; }

  // Throws if a mount is gone and cannot be restored.
  void restore();

 private:
  // The host's inode at a path when it was last checked. The open descriptor keeps the inode number
  // from being reused.
  struct WatchedEntry {
    Fd file;
    bool is_ancestor = false;
    // A mount that is lost when the inode is replaced, and whose loss cannot be observed directly.
    const plan::Mount* step = nullptr;
  };

  // One of the host's directories that the plan shows.
  struct Tree {
    Fd top;
    std::vector<const plan::Mount*> mounts_to_restore;
    std::map<std::string, WatchedEntry, PathOrder> watched;  // by path beneath `top`
  };

  void join_mounts(pid_t guest, FdRef root);
  void restore_mounts(const std::string& target, const Tree& tree) const;
  bool follow_replacements(Tree& tree, bool is_first);
  void watch_entries(WatchedEntry& watched);
  [[nodiscard]] const EmptyNodes& empty_nodes_for(const plan::Mount& step) const;

  // For dnotify, which has no per-user limit; inotify allows 128 instances by default.
  SignalQueue signals_{{SIGIO}};
  std::map<std::string, Tree> trees_;  // by target
  std::vector<Fd> layers_;
  std::optional<EmptyNodes> empty_nodes_;  // set only if this process can mount in the sandbox
  Fd pins_;
  bool needs_polling_ = false;
};

}  // namespace cordon::confine
