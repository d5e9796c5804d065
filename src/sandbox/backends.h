// The table of backends.
#pragma once

#include <string_view>

#include "confine/backend.h"

namespace cordon {

// Throws, naming the ones there are.
const Backend& backend_named(std::string_view name);

}  // namespace cordon
