// Tests that NetworkPolicies are enforced, since a cluster accepts them even if nothing does so.
#pragma once

#include "backend/kubernetes/cluster.h"

namespace cordon::backend::kubernetes {

struct RunningPod {
  std::string name;
  std::string address;
};

// Both Pods start with the canary label, and must reach each other. The label is then removed from
// `sandbox`, after which neither may reach the other. Throws otherwise.
void prove_closed(const Cluster& cluster, const RunningPod& sandbox, const RunningPod& canary);

}  // namespace cordon::backend::kubernetes
