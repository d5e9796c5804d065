// The files that the system's ssh_config includes. ssh refuses to run unless each belongs to root
// or to the user, and in a user namespace root's files belong to nobody. The sandbox gets copies.
#pragma once

#include <map>
#include <string>

namespace cordon::plan {

// The text of each one that any user may read, by its path without symlinks.
std::map<std::string, std::string> find_ssh_includes();

}  // namespace cordon::plan
