// Which daemon the user's `docker` talks to.
#pragma once

#include <string>

namespace cordon {

// The path of its socket. Throws if it is on another machine, or cannot be found out.
std::string docker_socket(const std::string& docker);

}  // namespace cordon
