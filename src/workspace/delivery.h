// Carries out a refresh's decisions on one tree. All files are fetched first, so the tree itself
// changes in one short run of renames, with git's index last.
#pragma once

#include "workspace/refresh.h"

namespace cordon::workspace {

struct DeliveryParts {
  const StagedTree& tree;
  const StagedTree& workspace;
  const Screen& screen;
  const HiddenInodes& hidden;
  const RefreshRequest& request;
};

// Updates the manifest, with the host's new `listings`, and adds this tree's part to `result`.
void deliver_arrivals(const DeliveryParts& parts, Arrivals& arrivals,
                      std::span<const std::pair<std::string, uint64_t>> listings,
                      RefreshResult& result);

}  // namespace cordon::workspace
