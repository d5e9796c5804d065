// Engines ignore some of what they are told, and a step of Cordon's own may do less than it seems
// to. So Cordon looks at the result.
#pragma once

#include "backend/engine/layout.h"

namespace cordon {

// The limits that the cgroups of the process `pid` really have.
ConfirmedLimits confirm_limits(const LimitPlan& limits, pid_t pid);

// Throws unless the process has namespaces of its own.
void confirm_namespaces(pid_t pid);

// Throws unless each bind of a host's path shows, under `root`, what its source is without
// following a link.
void confirm_binds(const Layout& layout, FdRef root);

// Throws if the engine's own settings have given the sandbox a further device. The guest itself
// looks for further mounts.
void confirm_no_devices(FdRef root);

// Throws unless the mounts of the jail's first process are the plan's.
void confirm_jail(const Plan& plan, pid_t pid);

// Like `confirm_limits`, for a container whose cgroups show only in its own /sys. `root` must stay
// open.
ConfirmedLimits confirm_limits_inside(const LimitPlan& limits, FdRef root);

}  // namespace cordon
