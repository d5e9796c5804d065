// The system calls that change a file's metadata or length, or read its extended attributes,
// without opening it for that access. Landlock does not restrict them.
#pragma once

#include <sys/syscall.h>

#include <array>
#include <cstdint>

namespace cordon::confine {

struct AttributeCall {
  enum class Change {
    mode,
    owner,
    length,
    times,
    times_in_microseconds,
    times_in_seconds,
    set_extended,
    remove_extended,
    get_extended,
    list_extended
  };
  // How the call names its file. The arguments of the change follow.
  enum class Form { path, link, descriptor, directory_and_path };

  int number;
  Change change;
  Form form;
  unsigned flags = 0;  // the index of the AT_ flags argument; 0 for none
};

inline constexpr auto kAttributeCalls = [] {
  using enum AttributeCall::Change;
  using enum AttributeCall::Form;
  return std::to_array<AttributeCall>({
      {SYS_fchmod, mode, descriptor},
      {SYS_fchmodat, mode, directory_and_path},
      {SYS_fchown, owner, descriptor},
      {SYS_fchownat, owner, directory_and_path, 4},
      {SYS_truncate, length, path},
      {SYS_utimensat, times, directory_and_path, 3},
      {SYS_setxattr, set_extended, path},
      {SYS_lsetxattr, set_extended, link},
      {SYS_fsetxattr, set_extended, descriptor},
      {SYS_removexattr, remove_extended, path},
      {SYS_lremovexattr, remove_extended, link},
      {SYS_fremovexattr, remove_extended, descriptor},
      {SYS_getxattr, get_extended, path},
      {SYS_lgetxattr, get_extended, link},
      {SYS_listxattr, list_extended, path},
      {SYS_llistxattr, list_extended, link},
#ifdef SYS_chmod
      {SYS_chmod, mode, path},
      {SYS_chown, owner, path},
      {SYS_lchown, owner, link},
      {SYS_utime, times_in_seconds, path},
      {SYS_utimes, times_in_microseconds, path},
      {SYS_futimesat, times_in_microseconds, directory_and_path},
#endif
  });
}();

// FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR, FS_IOC_SETVERSION with ext4's own number,
// FS_IOC_ENABLE_VERITY, FS_IOC_SET_ENCRYPTION_POLICY and BTRFS_IOC_SUBVOL_SETFLAGS. Their headers
// clash with the C library's.
inline constexpr auto kFileChangingRequests = std::to_array<uint32_t>(
    {0x40086602, 0x401c5820, 0x40087602, 0x40086604, 0x40806685, 0x800c6613, 0x4008941a});

}  // namespace cordon::confine
