// Keeps what a subprocess has answered in the cache directory, so that a warm start runs none.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "plan/host/place.h"

namespace cordon::plan {

// Returns the stored answer to `question`, unless one of `files` has changed since, by its stat
// data. Otherwise calls `ask`, and stores its answer if it gives one. A cache that cannot be
// written is no error.
std::optional<std::string> cached_answer(const Place& place, const std::string& question,
                                         const std::vector<std::string>& files,
                                         const std::function<std::optional<std::string>()>& ask);

}  // namespace cordon::plan
