// Keeps what is read-only, hidden or part of the policy where it is, among the host's real files:
// against a command that would move it aside, and against a save on the host.
#pragma once

#include <map>
#include <set>

#include "plan/host/facts.h"
#include "plan/plan.h"

namespace cordon {

using MountsByTarget = std::map<std::string, Mount, PathOrder>;

// The step that provides `path`; null for the sandbox's bare root.
Mount* cover_in(MountsByTarget& mounts, std::string_view path);

// Whether a command changes real files there. `mount` may be null.
bool writes_host(const Mount* mount);

// Returns the pins, which come after all other steps, and marks the `mounts` that are watched or
// layered. `links` are those that a later start follows. Throws if the policy cannot be made safe.
std::vector<Mount> plan_pins(const Policy& policy, const Facts& facts, const Plan& plan,
                             const std::set<std::string>& links, MountsByTarget& mounts);

}  // namespace cordon
