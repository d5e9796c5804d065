// Verifies a started sandbox against its plan. Engines ignore some of their options, and Cordon's
// own setup could silently do less than intended.
#pragma once

#include "plan/plan.h"
#include "sys/fd.h"

namespace cordon::confine {

// The limits that the cgroups of the process `pid` really have.
plan::ConfirmedLimits confirm_limits(const plan::LimitPlan& limits, pid_t pid);

// Throws unless the process has namespaces of its own.
void confirm_namespaces(pid_t pid);

// Throws if the engine's own settings have added a device to the sandbox. The guest itself checks
// for extra mounts.
void confirm_no_devices(FdRef root);

// Throws unless the mounts of the jail's first process are the plan's.
void confirm_jail(const plan::Plan& plan, pid_t pid);

// Like `confirm_limits`, for a container whose cgroups are visible only in its own /sys. `root`
// must stay open.
plan::ConfirmedLimits confirm_limits_inside(const plan::LimitPlan& limits, FdRef root);

// Whether `shown`, which was opened inside the sandbox, is the host's `source`, reached without
// following a symlink.
bool shows_source(FdRef shown, const std::string& source);

}  // namespace cordon::confine
