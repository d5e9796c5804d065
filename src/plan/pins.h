// Keeps read-only, hidden and policy paths protected where they lie among the host's real files:
// against a command that renames them or a parent, and against the host replacing them.
#pragma once

#include <map>
#include <set>

#include "plan/host/facts.h"
#include "plan/plan.h"

namespace cordon::plan {

using MountsByTarget = std::map<std::string, Mount, PathOrder>;

// The deepest mount that contains `path`; null if only the sandbox's empty root does.
Mount* find_mount_containing(MountsByTarget& mounts, std::string_view path);

// Whether writes through `mount` change the host's real files. `mount` may be null.
bool writes_host(const Mount* mount);

// Returns the pins, which come after all other mounts, and sets `is_watched` or `is_layered` on the
// `mounts` that need it. `links` are the symlinks that a later run will follow. Throws if the
// policy cannot be made safe.
std::vector<Mount> plan_pins(const policy::Policy& policy, const Facts& facts, const Plan& plan,
                             const std::set<std::string>& links, MountsByTarget& mounts);

}  // namespace cordon::plan
