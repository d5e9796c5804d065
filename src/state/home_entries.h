// A list of what Cordon itself has made in a private home: mount points, links and the tools'
// settings. It lies outside the home. A later run removes what its own plan does not need.
#pragma once

#include <string>
#include <vector>

#include "plan/plan.h"
#include "sys/fd.h"

namespace cordon::state {

// In a sandbox's directory. A shared home has the list in its lock file.
inline constexpr const char* kHomeEntriesFile = "home-entries";

// Call before the mounts are made. An entry that the workload has changed or filled is kept, but a
// settings file is moved aside when the user's settings change. Nothing else is removed unless
// `is_alone`, as that would detach the mounts of another sandbox with the same home.
void renew_home_entries(const plan::Plan& plan, FdRef home, bool is_alone);

// For a sandbox that is running on this machine.
void add_home_settings(const plan::Plan& plan, const std::vector<policy::Seed>& settings);

}  // namespace cordon::state
