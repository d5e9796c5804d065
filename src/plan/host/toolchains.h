// Finds the programs that the user installed outside the system's folders, and the credentials that
// lie among them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "sys/resolve.h"

namespace cordon {

struct Toolchains {
  std::vector<ResolvedPath> paths;
  std::vector<Link> links;  // those that lead to them
  std::vector<ResolvedPath> credentials;
};

// The variables that name a toolchain's folder. They pass into the sandbox with it.
std::span<const char* const> toolchain_variables();

// Looks in the version managers' usual folders, at those variables and along PATH. `shown` are the
// folders that the sandbox has anyway. Nothing is taken from `workspace`, whose links are
// untrusted.
Toolchains find_toolchains(const std::string& home, const std::string& workspace,
                           const std::vector<ResolvedPath>& shown);

}  // namespace cordon
