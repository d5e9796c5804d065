// In a writable image, a run replaces the CA bundles with links to its own. A mount would make
// update-ca-certificates fail, and with it many a package's installation.
#pragma once

#include "plan/plan.h"

namespace cordon::state {

// Removes the last run's links from the sandbox's layer, and puts back what they displaced.
void restore_image_trust(const plan::ImagePlan& image);

}  // namespace cordon::state
