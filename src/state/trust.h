// The user's word that a project's policy may widen access.
#pragma once

#include "plan/layers/project_policy.h"

namespace cordon {

// For this content, in this workspace.
void grant_trust(const Place& place, const std::string& content);
// Returns whether there was any.
bool revoke_trust(const Place& place);

}  // namespace cordon
