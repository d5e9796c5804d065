// Landlock: file access rules that apply independently of the mounts.
#pragma once

#include <cstdint>
#include <string_view>

#include "sys/fd.h"

namespace cordon {
inline namespace sys {

// The running kernel's Landlock version; 0 if it has none.
int landlock_abi();

inline constexpr int kLandlockFilesAbi = 2;  // version 1 refuses every rename between directories
// From Linux 6.7, the files that overlayfs opens in its layers are checked by their real paths.
inline constexpr int kLandlockBackingFilesAbi = 4;
inline constexpr int kLandlockScopesAbi = 6;   // signals and abstract sockets
inline constexpr int kLandlockSocketsAbi = 9;  // sockets that have a path

enum class Access : uint8_t { list, read, edit, write, device, connect };
constexpr Access last_value(Access /*any*/) { return Access::connect; }

class Ruleset {
 public:
  // Handles every right that `abi` knows. Without `files`, only signals and abstract sockets.
  Ruleset(int abi, bool files);
  // A ruleset with only the scopes, to stack with another layer that restricts files. It grants
  // LANDLOCK_ACCESS_FS_REFER on "/"; otherwise this layer would deny every rename between
  // directories.
  static Ruleset scopes_alone(int abi);

  // A ruleset that restricts only the reading of files.
  static Ruleset reading_alone();

  // Grants `access` to a file, or to all that lies beneath a directory.
  void allow(FdRef path, bool is_directory, Access access, std::string_view subject);

  // Lets character devices be made in a directory. Without CAP_MKNOD, that is only overlayfs's
  // whiteout.
  void allow_whiteouts(FdRef directory);

  // Needs no_new_privs.
  void enforce() const;

 private:
  Ruleset(int abi, uint64_t handled);

  void add_rule(FdRef path, uint64_t rights, std::string_view subject);

  uint64_t handled_ = 0;
  Fd fd_;
};

}  // namespace sys
}  // namespace cordon
