// The table of backends.
#pragma once

#include <span>
#include <string_view>

#include "backend/backend.h"

namespace cordon::backend {

// Sorted by start-up time, fastest first.
std::span<const Backend* const> all_backends();

// Throws for an unknown name, with a list of the known backends.
const Backend& backend_named(std::string_view name);

// Throws if the policy has a backend option that no backend knows.
void check_backend_options(const policy::Policy& policy);

}  // namespace cordon::backend
