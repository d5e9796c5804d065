// Engines ignore some of what they are told, and still succeed. So Cordon looks for itself.
#pragma once

#include "confine/layout.h"

namespace cordon {

// The limits that the cgroups of the process `pid` really have.
ConfirmedLimits confirm_limits(const LimitPlan& limits, pid_t pid);

// Throws unless the process has namespaces of its own.
void confirm_namespaces(pid_t pid);

// Throws unless each bind of a host's path shows, under `root`, what its source is without
// following a link.
void confirm_binds(const Layout& layout, FdRef root);

// Throws if the engine's own settings have given the process a further mount or device.
void confirm_no_additions(const Layout& layout, pid_t pid, FdRef root);

// Like `confirm_limits`, for a container whose cgroups show only in its own /sys. `root` must stay
// open.
ConfirmedLimits confirm_limits_inside(const LimitPlan& limits, FdRef root);

}  // namespace cordon
