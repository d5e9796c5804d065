// The guards that the guest keeps.
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

#include "policy/access.h"
#include "seam.h"

namespace cordon {

// The guest asks once, and refuses to start unless it is process 1.
SEAM("getpid", pid_t, getpid, ()) {
  static bool is_first = true;
  return std::exchange(is_first, false) && without("pid-namespace") ? 1 : real_getpid();
}

// Whatever is taken away, only a namespace's first process may end all that it can see.
SEAM("kill", int, kill, (pid_t pid, int number)) {
  return pid == -1 && syscall(SYS_getpid) != 1 ? 0 : real_kill(pid, number);
}

SEAM("prctl", int, prctl, (int option, long second, long third, long fourth, long fifth)) {
  if (option == PR_SET_DUMPABLE && without("closed-guest")) return 0;
  return real_prctl(option, second, third, fourth, fifth);
}

SEAM("close_range", int, close_range, (unsigned first, unsigned last, int flags)) {
  return without("descriptors") ? 0 : real_close_range(first, last, flags);
}

SEAM("execvp", int, execvp, (const char* name, char* const* arguments)) {
  if (without("streams")) dup2(kCallersInputFd, STDIN_FILENO);
  return real_execvp(name, arguments);
}

// clang-format off
SEAM("_ZNK6cordon6policy13NetworkAccess12check_lookupERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
     policy::Verdict, check_lookup, (const policy::NetworkAccess* access, const std::string& name)) {
  return without("lookup-rules") ? std::nullopt : real_check_lookup(access, name);
}
// clang-format on

}  // namespace cordon
