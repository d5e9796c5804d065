// Gives inotify watchers their events where the sandbox has a kernel of its own, which does not see
// the host's writes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/path.h"
#include "sys/fd.h"
#include "sys/seccomp.h"

namespace cordon::guest {

class HostEvents {
 public:
  // For an intercepted inotify_add_watch. Uncached 9p makes a new inode at each lookup of a name
  // that is not in use, so a watch hears nothing unless its directory is kept open.
  void keep_watched_directory(const SeccompNotification& call) noexcept;

  // Touches each path or, if it is gone, its directory.
  void touch(const std::vector<std::string>& paths);

 private:
  std::map<std::string, Fd, PathOrder> watched_;
};

}  // namespace cordon::guest
