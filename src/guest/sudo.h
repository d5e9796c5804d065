// `sudo` in an image. It is the guest's program under that name, with no setuid bit and no
// privilege that its caller lacks: it changes its own user as guest/users.h describes, and then
// becomes the command, which so has the caller's descriptors, terminal and signals.
#pragma once

#include <string>
#include <vector>

namespace cordon::guest {

// `arguments` are those after the program's name. Returns only if no command takes its place.
int run_sudo(const std::vector<std::string>& arguments) noexcept;

}  // namespace cordon::guest
