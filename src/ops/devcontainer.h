// Gets a dev container's image into the store: pulls or builds it, and installs its Features.
#pragma once

#include "ops/build.h"

namespace cordon::ops {

// `request` has a policy with a dev container, that policy's image as its name, and the callbacks.
// Does nothing if the store has that image, unless the dev container `starts_afresh`.
void prepare_devcontainer(BuildRequest request);

}  // namespace cordon::ops
