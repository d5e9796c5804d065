// The calls that --trace intercepts, and which argument is the path. A call with two paths has two
// rows.
#pragma once

#include <sys/syscall.h>

#include <array>

namespace cordon::confine {

struct TracedCall {
  enum class Kind {
    run,       // the arguments follow the path
    open,      // the flags follow the path
    open_how,  // a pointer to the flags follows the path
    look,
    change,
    make,  // changes nothing if the path exists
  };

  int number;
  Kind kind;
  unsigned path;
  bool has_directory = false;  // the argument before the path is a dirfd
  // The index of the flags argument. With AT_EMPTY_PATH the call is about an open file, and is not
  // intercepted.
  unsigned flags = 0;
};

inline constexpr auto kTracedCalls = [] {
  using enum confine::TracedCall::Kind;
  return std::to_array<TracedCall>({
      {SYS_execve, run, 0},
      {SYS_execveat, run, 1, true},
      {SYS_openat, open, 1, true},
      {SYS_openat2, open_how, 1, true},
      {SYS_newfstatat, look, 1, true, 3},
      {SYS_statx, look, 1, true, 2},
      {SYS_faccessat, look, 1, true},
      {SYS_faccessat2, look, 1, true},
      {SYS_chdir, look, 0},
      {SYS_truncate, change, 0},
      {SYS_mkdirat, make, 1, true},
      {SYS_unlinkat, change, 1, true},
      {SYS_fchmodat, change, 1, true},
      {SYS_fchownat, change, 1, true},
      {SYS_utimensat, change, 1, true},
      {SYS_setxattr, change, 0},
      {SYS_lsetxattr, change, 0},
      {SYS_mknodat, make, 1, true},
      {SYS_symlinkat, make, 2, true},
      {SYS_linkat, make, 3, true},
      {SYS_renameat, change, 1, true},
      {SYS_renameat, change, 3, true},
      {SYS_renameat2, change, 1, true},
      {SYS_renameat2, change, 3, true},
#ifdef SYS_open
      {SYS_open, open, 0},
      {SYS_stat, look, 0},
      {SYS_lstat, look, 0},
      {SYS_access, look, 0},
      {SYS_creat, change, 0},
      {SYS_mkdir, make, 0},
      {SYS_rmdir, change, 0},
      {SYS_unlink, change, 0},
      {SYS_chmod, change, 0},
      {SYS_chown, change, 0},
      {SYS_lchown, change, 0},
      {SYS_mknod, make, 0},
      {SYS_symlink, make, 1},
      {SYS_link, make, 1},
      {SYS_rename, change, 0},
      {SYS_rename, change, 1},
#endif
  });
}();

}  // namespace cordon::confine
