// The escape sequences that set a terminal's colours and styles.
#pragma once

#include <string>
#include <string_view>

namespace cordon {
inline namespace base {

std::string without_colours(std::string_view line);

}  // namespace base
}  // namespace cordon
