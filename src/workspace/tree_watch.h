// Watches one side of a sandbox's trees with inotify, and collects the directories in which
// something has happened.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "workspace/ignored_directories.h"
#include "workspace/screen.h"
#include "workspace/staged_tree.h"

namespace cordon::workspace {

class TreeWatch {
 public:
  // If `polls` is set, or if the watches run out, nothing is watched and `is_blind` is true. In the
  // sandbox, IgnoredDirectories are left out.
  TreeWatch(std::span<const StagedTree> trees, Side side, bool polls);

  // The caller must then examine everything, again and again.
  [[nodiscard]] bool is_blind() const { return !events_; }
  [[nodiscard]] FdRef fd() const { return events_; }

  struct Activity {
    bool any = false;
    bool in_git = false;
    bool beyond_ignored = false;  // not all of it is in files that git ignores
  };
  // Does not block.
  Activity read_events();

  // For each tree, the directories with events since the last call. Nullopt stands for all of them.
  std::optional<std::vector<PathSet>> take_directories();
  // Returns directories to the next `take_directories`.
  void put_back(std::optional<std::vector<PathSet>> directories);

 private:
  struct Watched {
    size_t tree = 0;
    std::string path;
  };

  bool is_left_out(const Watched& directory);
  void watch_all();
  void watch_beneath(const Watched& directory, bool is_new, int depth);
  void handle(uint32_t mask, const Watched& directory, const char* name);

  std::span<const StagedTree> trees_;
  Side side_;
  std::deque<Screen> screens_;
  std::optional<IgnoredDirectories> ignored_;
  Fd events_;
  size_t max_watches_ = 0;
  std::map<int, Watched> watched_;
  std::optional<std::vector<PathSet>> active_;
};

}  // namespace cordon::workspace
