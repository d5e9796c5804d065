#include "sys/keyring.h"

#include <linux/keyctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"

namespace cordon {

void leave_keyring() {
  if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, nullptr) >= 0) return;
  // A kernel without keyrings, or an outer sandbox that refuses the call for everything in it.
  if (errno != ENOSYS && errno != EPERM) fail_errno("leave the caller's keyring");
}

// It is found by its name only if its owner may search it.
bool join_empty_keyring() {
  constexpr unsigned kViewReadSearch = 0x0b;
  const long keyring = syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, "cordon-empty");
  if (keyring < 0) return false;
  // This fails for all but the first, who takes away the right to do it.
  syscall(SYS_keyctl, KEYCTL_SETPERM, KEY_SPEC_SESSION_KEYRING,
          kViewReadSearch << 24 | kViewReadSearch << 16);
  return syscall(SYS_keyctl, KEYCTL_READ, KEY_SPEC_SESSION_KEYRING, nullptr, 0) == 0;
}

}  // namespace cordon
