// Signs a commit or a tag with the key that the user's own settings name.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "gitproxy/call.h"

namespace cordon::gitproxy {

// A line for the audit log, or nullopt unless `object` is the text of a commit or of a tag.
std::optional<std::string> describe_signable(std::string_view object);

void serve(Call& call, const protocol::git_request::Sign& request);

}  // namespace cordon::gitproxy
