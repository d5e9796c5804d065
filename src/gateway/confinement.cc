#include "gateway/confinement.h"

#include <grp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/error.h"
#include "confine/filter.h"
#include "sys/capabilities.h"
#include "sys/landlock.h"

namespace cordon::gateway {

// Order matters: changing ids resets the dumpable flag, and the seccomp filter forbids the other
// steps.
void confine_gateway(Owner ids) {
  if (ids.uid != 0) {
    check(setgroups(0, nullptr), "drop root's groups");
    check(setresgid(ids.gid, ids.gid, ids.gid), "drop root's group id");
    check(setresuid(ids.uid, ids.uid, ids.uid), "drop root's user id");
  }
  clear_capabilities();
  check(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0), "keep debuggers and core dumps off the gateway");
  const int abi = landlock_abi();
  Ruleset(abi, abi >= kLandlockFilesAbi).enforce();
  load_filter(confine::gateway_program());
}

}  // namespace cordon::gateway
