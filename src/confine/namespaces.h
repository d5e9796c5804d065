// The user namespace that the workload lives in, and the namespaces that it owns.
//
// The mounts belong to an outer user namespace, or to root, so no capability inside reaches them.
#pragma once

#include "plan/plan.h"
#include "sys/fd.h"

namespace cordon::confine {

// In all of these functions, `proc` is a procfs of the caller's PID namespace.

// Maps one uid and one gid to themselves in the caller's new user namespace.
void map_own_ids(FdRef proc, Owner ids);

// A user namespace with no process in it, which maps `inside` to `outside`. Needs root.
Fd make_user_namespace(FdRef proc, Owner inside, Owner outside);

// Replaces enter_user_namespace when there are subordinate ids. The caller must be in the namespace
// from make_subordinate_namespace.
void enter_user_namespace_with_subordinate_ids(const plan::Plan& plan, FdRef proc);

// Call before mounting: the kernel refuses a new user namespace once a mount covers the root.
void enter_user_namespace(const plan::Plan& plan, FdRef proc);

// For a process that has just created a network namespace. `settings` is /proc/sys, as below.
void set_up_network(FdRef settings);

// Creates the other namespaces and switches to the workload's ids. `settings` is "sys" in `proc`,
// opened before a read-only mount covered it.
void enter_remaining_namespaces(const plan::Plan& plan, FdRef proc, FdRef settings);

}  // namespace cordon::confine
