// Fetches secrets on the host. No error message here contains a secret's value.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "plan/host/place.h"
#include "plan/plan.h"

namespace cordon::supervisor {

bool contains_secret(std::span<const std::string> texts, const std::string& value);

// Returns one value for each of the plan's secrets. Throws if one cannot be fetched, or if
// `command` or the plan would leak it into the sandbox.
std::vector<std::string> fetch_secrets(const plan::Plan& plan, const plan::Place& place,
                                       const std::vector<std::string>& command,
                                       const std::function<void(const std::string&)>& warn);

// The text of an agent's login file, with its real tokens sealed as the gateway seals them.
std::string seal_stored_tokens(const std::string& key, const std::string& text);

}  // namespace cordon::supervisor
