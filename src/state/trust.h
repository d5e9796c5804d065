// Records the user's consent to a project policy that widens access.
#pragma once

#include "plan/layers/project_policy.h"

namespace cordon::state {

// The trust applies only to this exact content. See plan::trust_record for `subject`.
void grant_trust(const plan::Place& place, const std::string& subject, const std::string& content);
// Returns whether it was trusted.
bool revoke_trust(const plan::Place& place, const std::string& subject);

}  // namespace cordon::state
