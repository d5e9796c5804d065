// The objects that a sandbox needs in a cluster, as JSON.
#pragma once

#include <optional>
#include <string>

#include "plan/plan.h"

namespace cordon::kubernetes {

inline constexpr const char* kRelay = "relay";
inline constexpr const char* kSandbox = "sandbox";

// While a Pod has this label, it may talk to the others that have it.
inline constexpr const char* kCanaryLabel = "cordon/canary";

// Whether the policy accepts a network that may be open. Throws on a bad value.
bool accepts_open_network(const Plan& plan);

std::string sandbox_pod(const Plan& plan, const std::string& name);
std::string canary_pod(const Plan& plan, const std::string& name);

// All of them, for `explain`.
std::string describe_manifests(const Plan& plan);

// Looks at a namespace's NetworkPolicies. Returns a list of Cordon's that are missing, if any are.
// Throws, unless `may_be_open`, if one would let a sandbox's traffic through.
std::optional<std::string> missing_policies(const std::string& present, bool may_be_open);

}  // namespace cordon::kubernetes
