// Shows an image's files with their true owners and set-id bits.
//
// A stored layer's files all belong to the caller. So those that need another owner or mode are
// copied once, into a directory beside them that goes on top of the layer in the overlay. Its
// directories stay the caller's, who can thus always remove it. A directory gets its true owner
// in the sandbox's upper layer.
#pragma once

#include <string>
#include <vector>

#include "image/layer.h"
#include "plan/plan.h"

namespace cordon::state {

std::vector<image::Layer> layers_of(const plan::ImagePlan& image);

// The mode that such a run sees: the true one, but readable for the owner.
mode_t shown_mode(mode_t type, const image::Attributes& attributes);

// Makes the copies that the plan's overlay needs. For the sandbox's first run with subordinate ids,
// also makes the directories, and starts its list of owners.
void prepare_owned_layers(const plan::Plan& plan);

}  // namespace cordon::state
