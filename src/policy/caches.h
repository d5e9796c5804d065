// The package caches that --cache names.
#pragma once

#include <string>
#include <string_view>

namespace cordon::policy {

// Throws unless `text` names a tool whose cache Cordon knows.
std::string parse_cache(std::string_view text);

}  // namespace cordon::policy
