// Records the user's consent to a project policy that widens access.
#pragma once

#include "plan/layers/project_policy.h"

namespace cordon::state {

// The trust applies only to this exact policy content, in this workspace.
void grant_trust(const plan::Place& place, const std::string& content);
// Returns whether the workspace was trusted.
bool revoke_trust(const plan::Place& place);

}  // namespace cordon::state
