// The credentials of the user's private registries, as secrets that serve only for reading.
#pragma once

#include "plan/layers/ceiling.h"

namespace cordon::plan {

// Adds those of each preset that `policy` allows.
void add_registry_secrets(const Ceiling& ceiling, const Place& place, policy::Policy& policy);

}  // namespace cordon::plan
