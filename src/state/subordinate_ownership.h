// File ownership for runs with subordinate ids. During such a run the sandbox's files may belong to
// those ids, out of the caller's reach. Between runs they all belong to the workload's id again,
// and a list records their owners in the image layer.
#pragma once

#include "plan/plan.h"
#include "sys/fd.h"

namespace cordon::state {

// Exists in the sandbox's directory while its files may belong to subordinate ids.
inline constexpr const char* kSubordinateIdsFile = "loan";

// In each function, `sandbox` is the sandbox's directory.

// Call before a run with subordinate ids. Restores the recorded owners of the image layer's files.
// The caller must hold the sandbox's lock.
void restore_subordinate_owners(FdRef sandbox, const plan::Plan& plan);

// Call after such a run, even a killed one. Records the owners, and gives the files back to the
// workload's id. Does nothing if there was no such run. The caller must hold the sandbox's lock.
void reclaim_subordinate_files(FdRef sandbox);

// Lets this process read a live sandbox's files, by permanently entering a user namespace that maps
// the subordinate ids.
void enter_subordinate_namespace(FdRef sandbox);

}  // namespace cordon::state
