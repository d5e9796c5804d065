// Finds the programs that the user installed outside the system's directories, the package caches
// that the policy grants, and the credentials that lie among them. policy/tools.h says where.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plan/host/place.h"
#include "policy/policy.h"
#include "sys/resolve.h"

namespace cordon::plan {

struct Facts;

// The largest directory around a tool's own that one overlay can cover.
struct LowerLayer {
  std::string path;
  std::string obstacle;  // why there is none
};

struct ToolCache {
  std::string tool;
  ResolvedPath directory;
  LowerLayer lower;
  // How the tool finds it: by a link at its default place, by a variable, or by its settings.
  std::string alias;
  std::string variable;
  std::vector<policy::Seed> settings;  // these also name the registries that its keys are made of
};

struct Toolchains {
  std::vector<ResolvedPath> paths;
  std::vector<Link> links;  // those that lead to them
  std::vector<ResolvedPath> credentials;
  std::optional<Link> distrusted;  // the first that was not followed out of a writable directory
  std::map<std::string, LowerLayer> lower_layers;  // for each of `paths` that is copy-on-write
  std::vector<ToolCache> caches;
  std::vector<ResolvedPath> other_caches;       // not granted, but inside one of `paths`
  std::optional<std::string> overlay_obstacle;  // why nothing can be copy-on-write
  std::vector<policy::Seed> settings;
  std::vector<Link> aliases;  // links for the private home
  std::vector<std::string> notices;
};

// The variables that name a toolchain's directory. They are passed into the sandbox.
std::span<const std::string_view> toolchain_variables();

// Searches the version managers' default directories, toolchain_variables() and PATH, and finds the
// credential files of each toolchain that the policy's paths overlap. Nothing is taken from the
// workspace, and no symlink that a workload may have planted is followed out of its directory.
Toolchains gather_toolchains(const policy::Policy& policy, const Facts& facts);

}  // namespace cordon::plan
