// Finds the programs that the user installed outside the system's directories, and the credentials
// that lie among them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plan/host/place.h"
#include "policy/policy.h"
#include "sys/resolve.h"

namespace cordon::plan {

struct Facts;

struct Toolchains {
  std::vector<ResolvedPath> paths;
  std::vector<Link> links;  // those that lead to them
  std::vector<ResolvedPath> credentials;
  std::optional<Link> distrusted;  // the first that was not followed out of a writable directory
};

// The variables that name a toolchain's directory. They are passed into the sandbox.
std::span<const char* const> toolchain_variables();

// Searches the version managers' default directories, toolchain_variables() and PATH, and finds the
// credential files of each toolchain that the policy's paths overlap. Nothing is taken from the
// workspace, and no symlink that a workload may have planted is followed out of its directory.
Toolchains gather_toolchains(const policy::Policy& policy, const Facts& facts);

}  // namespace cordon::plan
