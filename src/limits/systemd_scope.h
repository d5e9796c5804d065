// Asks systemd for a cgroup that this process may subdivide.
#pragma once

#include <string>

namespace cordon {

// Moves this process into a new delegated scope, of the user's manager or for root the system's,
// and returns its folder. systemd removes the scope when it is empty.
std::string enter_systemd_scope(const std::string& busctl);

}  // namespace cordon
