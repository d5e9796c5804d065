// A rebuilt directory is a new one, so a thread whose working directory or descriptor was in the
// old tree is left with a deleted directory. This makes such threads open the new one.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "guest/pause.h"

namespace cordon::guest {

class DirectoryUsers {
 public:
  // Before the rebuild: notes the references to `path` and to the directories beneath it.
  void find(const Pause& pause, const std::string& path);
  // After the rebuild, and before the rename: opens the directories that have been replaced.
  void open_replacements();
  [[nodiscard]] bool is_stranded(pid_t thread) const;
  // Before or after the rename, but not during it. A thread that is not stopped, or cannot be
  // changed, is left as it is.
  void move_to_replacements(const Pause& pause) const;

 private:
  struct Reference {
    pid_t thread;
    int fd;  // AT_FDCWD for the working directory
    std::string path;
  };

  std::vector<Reference> references_;
  std::map<std::string, Fd> replacements_;  // by the path before the rename
};

}  // namespace cordon::guest
