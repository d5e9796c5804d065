// A cluster accepts a NetworkPolicy whether or not it enforces it, so Cordon tries.
#pragma once

#include "backend/kubernetes/cluster.h"

namespace cordon::kubernetes {

struct RunningPod {
  std::string name;
  std::string address;
};

// Both Pods have the canary's label, and must reach each other. Then it takes that from `sandbox`,
// and neither may reach the other any more. Throws otherwise.
void prove_closed(const Cluster& cluster, const RunningPod& sandbox, const RunningPod& canary);

}  // namespace cordon::kubernetes
