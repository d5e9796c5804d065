// Fetches secrets on the host. No error message here contains a secret's value.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "plan/host/place.h"
#include "plan/plan.h"

namespace cordon::supervisor {

inline constexpr size_t kMaxSecretLength = 16 << 10;

// Null if `value` can be a secret.
const char* why_no_header_carries(const std::string& value);

// A value from an env file of the project is safe only if the sandbox's copy of that file has it
// masked. `read_staged` gives that copy, by the file's path on the host. Throws if it is not.
void check_dotenv_is_masked(const plan::Plan& plan, const plan::Place& place,
                            const std::vector<std::string>& values,
                            const std::function<std::string(const std::string& path)>& read_staged);

bool contains_secret(std::span<const std::string> texts, const std::string& value);

// Returns one value for each of the plan's secrets. Throws if one cannot be fetched, or if
// `command` or the plan would leak it into the sandbox.
std::vector<std::string> fetch_secrets(const plan::Plan& plan, const plan::Place& place,
                                       const std::vector<std::string>& command,
                                       const std::function<void(const std::string&)>& warn);

// The text of an agent's login file, with its real tokens sealed as the gateway seals them.
std::string seal_stored_tokens(const std::string& key, const std::string& text);

}  // namespace cordon::supervisor
