// The kernel detaches a mount when the host replaces the file beneath it, as an editor does when
// it saves. This puts the plan's watched mounts back, and keeps its layered ones fresh.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "backend/backend.h"
#include "confine/places.h"
#include "sys/signals.h"

namespace cordon {

class CoverWatch {
 public:
  static bool is_needed(const Plan& plan);

  // The guest must not have started a command yet. The caller joins its mounts, where it can.
  CoverWatch(const Plan& plan, const StartedGuest& guest);

  // Becomes readable when a directory on the way to a watched path has a new entry.
  [[nodiscard]] FdRef events() const { return signals_.fd(); }
  // Whether `restore` must also be called from time to time.
  [[nodiscard]] bool needs_polling() const { return needs_polling_; }

  // Throws if a mount is gone and cannot be put back.
  void restore();

 private:
  // What the host had at a path when it was last looked at. Holding it keeps its inode number from
  // being used again.
  struct Held {
    Fd file;
    bool is_on_the_way = false;
    const Mount* step = nullptr;  // that goes when it is replaced, and cannot be seen to be gone
  };

  // One of the host's directories that the plan shows.
  struct Tree {
    Fd top;
    std::vector<const Mount*> covers;
    std::map<std::string, Held, PathOrder> held;  // by path beneath `top`
  };

  void join_mounts(pid_t guest, FdRef root);
  void restore_covers(const std::string& target, const Tree& tree) const;
  bool follow_replacements(Tree& tree, bool is_first);
  void hear_of_entries(Held& held);
  [[nodiscard]] const Blanks& blanks_for(const Mount& step) const;

  // dnotify has no limit on its users, where inotify has 128 for each user by default.
  SignalQueue signals_{{SIGIO}};
  std::map<std::string, Tree> trees_;  // by target
  std::vector<Fd> layers_;
  std::optional<Blanks> blanks_;  // if it can mount
  Fd pins_;
  bool needs_polling_ = false;
};

}  // namespace cordon
