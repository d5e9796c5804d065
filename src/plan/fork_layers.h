// Decides which of the layers that a fork shares with others are mounted. The rest are copied into
// the sandbox's own files before it starts.
#pragma once

#include "plan/host/facts.h"
#include "plan/plan.h"

namespace cordon::plan {

inline constexpr const char* kServedPart = "served";  // see served_volume.h

// A storage mount that is an overlay, with its source as the upper layer.
struct LayeredStorage {
  std::string directory;           // has "work"
  std::string upper;               // relative to that
  std::vector<std::string> lower;  // the topmost first
};
std::optional<LayeredStorage> find_layered_storage(const Plan& plan, const Mount& mount);

// Sets Plan::fork_layers. The plan must have its users and its view.
void plan_fork_layers(const Facts& facts, Plan& plan);

}  // namespace cordon::plan
