// Records the user's consent to a project policy that widens access.
#pragma once

#include "plan/layers/project_policy.h"

namespace cordon::state {

// The trust applies only to this exact content. See plan::trust_record for `container`.
void grant_trust(const plan::Place& place, const std::string& content,
                 const std::string& container = "");
// For all of the workspace's files, even those that are gone. Returns whether any was trusted.
bool revoke_trust(const plan::Place& place);

}  // namespace cordon::state
