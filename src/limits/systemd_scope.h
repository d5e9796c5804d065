// Asks systemd for a cgroup that this process may subdivide.
#pragma once

#include <string>

namespace cordon::limits {

// Moves this process into a new delegated scope of the user's systemd (for root, the system's), and
// returns the scope's cgroup directory. systemd removes the scope when it is empty.
std::string enter_systemd_scope(const std::string& busctl);

}  // namespace cordon::limits
