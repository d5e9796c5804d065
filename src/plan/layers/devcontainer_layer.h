// Adds the project's dev container to a policy, beneath all that the user has said.
#pragma once

#include <vector>

#include "plan/layers/ceiling.h"

namespace cordon::plan {

// Call it once all other layers are in `policy`. What the ceiling drops is added to `forbidden`.
// If the policy `is_whole`, it has the dev container's image and ports already.
//
// The file's variables never become the policy's, as those can redirect a secret.
void add_devcontainer(const Ceiling& ceiling, const Place& place, bool is_whole,
                      policy::Policy& policy, std::vector<policy::Assignment>& forbidden);

}  // namespace cordon::plan
