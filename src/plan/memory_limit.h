// What happens when a sandbox reaches its memory limit.
#pragma once

#include "plan/plan.h"

namespace cordon::plan {

// Whether only a process is killed. Otherwise the sandbox ends, as it does if it has a main
// command. gVisor is one process to the kernel, a remote container's fate is up to its engine, and
// a kill in a private engine may be for a container's own limit.
inline bool outlives_memory_limit(const Plan& plan) {
  const Traits& traits = plan.backend.traits;
  return plan.is_detached && (plan.limits.memory || traits.is_vm) && !traits.emulates_kernel &&
         traits.remote_kind != protocol::RemoteKind::containers && !plan.has_container_engine;
}

}  // namespace cordon::plan
