// Finds the files of the user's home that are copied into a sandbox's private home.
#pragma once

#include <optional>
#include <string>

#include "plan/host/place.h"
#include "policy/agent.h"

namespace cordon::plan {

// Where the user keeps ~/`path`, given the policy's relocations and XDG_CONFIG_HOME.
std::string host_path_of(const std::string& path, const policy::AgentPolicy& agent,
                         const Place& place);

// Why `source`, which exists, must not be copied; nullopt if it may be.
std::optional<std::string> import_obstacle(const ResolvedPath& source, const Place& place);

}  // namespace cordon::plan
