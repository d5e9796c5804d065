// Builds the sandbox's file tree from the plan's list of mounts, and the Landlock rules with it.
#pragma once

#include "base/error.h"
#include "confine/started_guest.h"
#include "plan/plan.h"
#include "sys/fd.h"
#include "sys/landlock.h"
#include "sys/refusal.h"

namespace cordon::confine {

// A detached procfs for the caller's PID namespace. The host's /proc must still be mounted.
Fd make_proc();

// Ends with the new tree as the root, and the host's mounts gone. `proc` becomes /proc.
void build_root(const plan::Plan& plan, FdRef proc, Ruleset& rules, Overlays& overlays);

}  // namespace cordon::confine
