// The patch of a git repository inside a sandbox. The workload has written that repository, so git
// runs only inside.
#pragma once

#include "serve/fleet.h"

namespace cordon::serve {

inline constexpr std::string_view kPatchType = "text/x-diff";

struct RepositoryPatchRequest {
  std::string path;  // absolute, inside
  // The patch starts from the commit `base`, from the snapshot `since`, or else from the files that
  // the sandbox's template has.
  std::string base;
  std::shared_ptr<Instance> since;
};

void send_repository_patch(Exchange& exchange, Fleet& fleet, Instance& instance,
                           const RepositoryPatchRequest& request);

// Removes the sandboxes to compare with that a killed server of this name has left.
void remove_lost_references(const Fleet& fleet);

}  // namespace cordon::serve
