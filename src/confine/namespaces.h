// The user namespace that the workload lives in, and the namespaces that it owns.
//
// The mounts belong to an outer user namespace, or to root, so no capability inside reaches them.
#pragma once

#include "plan/plan.h"
#include "sys/fd.h"

namespace cordon {

// In all of these, `proc` is a /proc of the caller's process namespace.

// Gives the caller's own new user namespace its one user and group.
void map_own_ids(FdRef proc, Owner ids);

// A user namespace with no process in it, where `inside` stands for `outside`. Needs root.
Fd make_user_namespace(FdRef proc, Owner inside, Owner outside);

// With subordinate ids, in the place of the next one. The caller is in their lending namespace.
void enter_lent_namespace(const Plan& plan, FdRef proc);

// The kernel refuses this once something is stacked on the root, so it comes before the mounts.
void enter_user_namespace(const Plan& plan, FdRef proc);

// For a process that has just made a network namespace. `settings` is as below.
void set_up_network(FdRef settings);

// Makes the other namespaces and takes the workload's ids. `settings` is "sys" in `proc`, opened
// before a read-only mount covered it.
void settle_in(const Plan& plan, FdRef proc, FdRef settings);

}  // namespace cordon
