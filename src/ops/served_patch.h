// A sandbox's changes to the workspace as one patch, for a server's client.
#pragma once

#include "ops/sandbox.h"

namespace cordon::ops {

// Returns the name of a new file in the sandbox's directory, or an empty string if the changed
// files have more than `max_bytes`. The patch has the changes since `earlier`, if that is given,
// and leaves out what git ignores, git's own files, and what is masked or what `plan` hides.
std::string write_served_patch(Sandbox& sandbox, Sandbox* earlier, const plan::Plan& plan,
                               uint64_t max_bytes);

}  // namespace cordon::ops
