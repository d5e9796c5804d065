// Works out which image a sandbox uses.
#pragma once

#include "plan/plan.h"
#include "state/sandbox_directory.h"

namespace cordon::state {

// The image to record for a sandbox that used `before` and has now started with `plan`.
KeptImage image_after(const KeptImage& before, const plan::Plan& plan);

// Infers the image from the last start, for a status record that is of version 1 or is torn.
KeptImage infer_kept_image(const SandboxDirectory& directory);

}  // namespace cordon::state
