// The value of --chmod.
#pragma once

#include <sys/types.h>

#include <string_view>

namespace cordon::dockerfile {

// `change` is octal, or symbolic as in u=rwX,go-w. `mode` and the result include the file's type.
// Throws if `change` is invalid, whatever the mode.
mode_t change_mode(mode_t mode, std::string_view change);

}  // namespace cordon::dockerfile
