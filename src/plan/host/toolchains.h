// Finds the programs that the user installed outside the system's directories, and the credentials
// that lie among them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plan/host/place.h"
#include "sys/resolve.h"

namespace cordon::plan {

struct Toolchains {
  std::vector<ResolvedPath> paths;
  std::vector<Link> links;  // those that lead to them
  std::vector<ResolvedPath> credentials;
  std::optional<Link> distrusted;  // the first that was not followed out of a writable directory
};

// The variables that name a toolchain's directory. They are passed into the sandbox.
std::span<const char* const> toolchain_variables();

// Searches the version managers' default directories, toolchain_variables() and PATH. `shown` are
// the directories that the sandbox has anyway. Nothing is taken from the workspace, and no symlink
// that a workload may have planted is followed out of its directory.
Toolchains find_toolchains(const Place& place, const std::vector<ResolvedPath>& shown);

// Adds the credential files of each toolchain that overlaps `granted`, the policy's paths.
void add_credentials_in(const std::vector<ResolvedPath>& granted, const Place& place,
                        Toolchains& toolchains);

}  // namespace cordon::plan
