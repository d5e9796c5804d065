// Narrows a finished policy by one more layer, such as an API key's.
#pragma once

#include "policy/policy.h"

namespace cordon::policy {

// Applies the part of `layer` that grants nothing beyond `policy`, and returns the rest.
//
// Limits and modes replace the policy's, and lists that restrict add to the policy's. Two lists
// that grant, `allow` and `secret`, replace the policy's with a part of it. An empty list of any
// other grant would change nothing, so it is returned as an assignment without a value.
std::vector<Assignment> apply_restrictions(const PolicyFile& layer, Policy& policy);

}  // namespace cordon::policy
