// Masks credentials in text of no known syntax.
#pragma once

#include <string>
#include <string_view>

#include "masking/finder.h"

namespace cordon::masking {

// For one value of a settings file, such as a command line or a URL.
std::string mask_in_value(std::string_view value, Suspicion suspicion);

// For prose and source code, which must stay usable. Masks only a well-known kind of token, a
// generated word that follows a secret's name, and a URL's password.
std::string mask_in_prose(std::string_view text);

}  // namespace cordon::masking
