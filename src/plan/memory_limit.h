// What happens when a sandbox reaches its memory limit.
#pragma once

#include "plan/plan.h"

namespace cordon::plan {

// Whether only a process is killed. Otherwise the sandbox ends, as it does if it has a main
// command. gVisor is one process to the kernel, a remote sandbox's kills are not seen here, and
// those in a private engine may be for a container's own limit.
inline bool outlives_memory_limit(const Plan& plan) {
  const Traits& traits = plan.backend.traits;
  return plan.is_detached && (plan.limits.memory || traits.is_vm) && !traits.emulates_kernel &&
         !traits.is_remote() && !plan.has_container_engine;
}

}  // namespace cordon::plan
