#include "sys/keyring.h"

#include <linux/keyctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"

namespace cordon {
inline namespace sys {

void leave_keyring() {
  if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, nullptr) >= 0) return;
  // ENOSYS: the kernel has no keyrings. EPERM: an outer sandbox blocks keyctl for everything in it.
  if (errno != ENOSYS && errno != EPERM) fail_errno("leave the caller's keyring");
}

// A keyring can be joined by name only if its owner has search permission.
bool join_empty_keyring() {
  constexpr unsigned kViewReadSearch = 0x0b;
  const long keyring = syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, "cordon-empty");
  if (keyring < 0) return false;
  // KEYCTL_SETPERM fails for every caller but the first, which removes the setattr permission.
  syscall(SYS_keyctl, KEYCTL_SETPERM, KEY_SPEC_SESSION_KEYRING,
          kViewReadSearch << 24 | kViewReadSearch << 16);
  return syscall(SYS_keyctl, KEYCTL_READ, KEY_SPEC_SESSION_KEYRING, nullptr, 0) == 0;
}

}  // namespace sys
}  // namespace cordon
