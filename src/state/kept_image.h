// Which image a sandbox is on.
#pragma once

#include "plan/plan.h"
#include "state/sandbox_folder.h"

namespace cordon {

// What a sandbox that was on `before` is on once it has started with `plan`.
KeptImage image_after(const KeptImage& before, const Plan& plan);

// For a status that does not say, as it is of version 1 or torn: the image of the last start.
KeptImage infer_kept_image(const SandboxFolder& folder);

}  // namespace cordon
