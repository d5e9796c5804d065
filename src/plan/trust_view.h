// Makes the sandbox's clients trust its CA, and the user's own. Each store is a file in Cordon's
// directory, which ends with the run; all else only points there.
#pragma once

#include "plan/host/facts.h"
#include "plan/mount_tree.h"

namespace cordon::plan {

void add_trust(const Facts& facts, MountTree& tree);

}  // namespace cordon::plan
