// Fetches secrets on the host. No message here repeats a value.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "plan/host/place.h"
#include "plan/plan.h"

namespace cordon {

bool gives_away(std::span<const std::string> texts, const std::string& value);

// One value for each of the plan's secrets. Throws if one cannot be had, or if `command` or the
// plan would bring it into the sandbox after all.
std::vector<std::string> fetch_secrets(const Plan& plan, const Place& place,
                                       const std::vector<std::string>& command,
                                       const std::function<void(const std::string&)>& warn);

}  // namespace cordon
