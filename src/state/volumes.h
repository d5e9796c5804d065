// Directories of the sandbox that outlast a change of its image: a dev container's volumes, and a
// served sandbox's /workspace.
#pragma once

#include "plan/plan.h"
#include "sys/fd.h"

namespace cordon::state {

// As in Docker, a new volume starts with what the image has at its path.
void prepare_volumes(const plan::Plan& plan);

bool has_volume_files(FdRef sandbox);
// Where a start with --devcontainer has mounted the volumes that the sandbox holds.
std::vector<std::string> volume_targets(FdRef sandbox);

}  // namespace cordon::state
