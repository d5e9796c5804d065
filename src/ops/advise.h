// `cordon advise`: derives a risk level, a backend and a starter policy from facts about a
// workload.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/host/place.h"
#include "plan/suitability.h"
#include "policy/policy.h"

namespace cordon::ops {

struct Advice {
  policy::Risk risk = policy::Risk::medium;
  std::string backend;
  std::optional<std::string> obstacle;  // why the advice cannot be followed on this host
  std::vector<std::string> reasons;
  std::vector<std::string> exposed;
  std::string policy;  // TOML
};

// Starts no sandbox and writes no file.
Advice advise(const plan::WorkFacts& facts, const plan::Place& place);

}  // namespace cordon::ops
