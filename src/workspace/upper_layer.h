// The marks with which an overlay's upper layer hides the layers beneath it.
#pragma once

#include <string>

#include "sys/files.h"

namespace cordon::workspace {

inline bool is_whiteout(const Stat& status) {
  return S_ISCHR(status.st_mode) && status.st_rdev == 0;
}
// Does nothing if the directory has an entry of that name.
void make_whiteout(FdRef directory, const std::string& name);
// Only those directly in `directory`.
void remove_whiteouts(FdRef directory);

// An opaque directory hides the directories of its path in all lower layers.
bool is_opaque_directory(FdRef parent, const std::string& name);
void set_opaque(FdRef parent, const std::string& name, bool is_opaque);

// Whether a directory has a set-id bit, an ACL, or user xattrs other than an overlay's marks.
bool is_decorated(FdRef directory);
void remove_decorations(FdRef directory);

// For its lifetime, gives the owner all rights to a directory, which the workload may have removed.
class WritableDirectory {
 public:
  // The result is empty if `path` is not a directory.
  WritableDirectory(FdRef root, std::string_view path);
  WritableDirectory(const WritableDirectory&) = delete;
  WritableDirectory& operator=(const WritableDirectory&) = delete;
  ~WritableDirectory();

  [[nodiscard]] FdRef fd() const { return fd_; }
  explicit operator bool() const { return static_cast<bool>(fd_); }

 private:
  Fd fd_;
  std::optional<mode_t> restored_mode_;
};

}  // namespace cordon::workspace
