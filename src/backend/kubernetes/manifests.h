// The objects that a sandbox needs in a cluster, as JSON.
#pragma once

#include <optional>
#include <string>

#include "plan/plan.h"

namespace cordon::backend::kubernetes {

inline constexpr const char* kRelay = "relay";
inline constexpr const char* kSandbox = "sandbox";

// While a Pod has this label, it may talk to the others that have it.
inline constexpr const char* kCanaryLabel = "cordon/canary";

// Whether the backend option open-network is true. Throws on a bad value.
bool accepts_open_network(const plan::Plan& plan);

std::string sandbox_pod(const plan::Plan& plan, const std::string& name);
std::string canary_pod(const plan::Plan& plan, const std::string& name);

// All of the manifests, for `explain`.
std::string describe_manifests(const plan::Plan& plan);

// `present` is the namespace's NetworkPolicies, as JSON. Returns a List of Cordon's that are
// missing, if any. Unless `may_be_open`, throws if one that is present would let a sandbox's
// traffic through.
std::optional<std::string> missing_policies(const std::string& present, bool may_be_open);

}  // namespace cordon::backend::kubernetes
