// What a sandbox sees in the place of a secret.
#pragma once

#include <string>
#include <string_view>

namespace cordon::policy {

// The same in every run, because tools store it. The gateway swaps it for any secret of that name.
std::string plain_placeholder(std::string_view name);

// Clients check the prefix and length of a well-known kind of token, so its placeholder has those,
// and nothing else, of `value`. Any other value gets the plain placeholder.
std::string placeholder_for(std::string_view name, std::string_view value);

}  // namespace cordon::policy
