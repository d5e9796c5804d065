// Shell patterns over whole paths. `*` also matches a leading dot, and `**` any number of
// directories.
#pragma once

#include <string>
#include <string_view>

namespace cordon {
inline namespace base {

bool has_wildcards(std::string_view pattern);
bool glob_matches(std::string_view pattern, std::string_view path);

// Matches one file name, or other text in which a slash is an ordinary character.
bool name_matches(std::string_view pattern, std::string_view name);

// A pattern that matches `text` alone.
std::string escape_glob(std::string_view text);

}  // namespace base
}  // namespace cordon
