// Installs a dev container's Features on top of its image, as the steps of one more build.
#pragma once

#include "ops/build.h"
#include "policy/devcontainer.h"

namespace cordon::ops {

// The new image gets `request.name`. Its label devcontainer.metadata has what the Features ask of a
// run, such as their lifecycle commands.
void install_features(const policy::Devcontainer& container, const policy::ImageName& base,
                      BuildRequest request);

// Throws unless the user lets the host pull `reference`.
void confirm_devcontainer_pull(const BuildRequest& request, const std::string& reference);

}  // namespace cordon::ops
