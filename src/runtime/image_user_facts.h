// Reads what an image has for the user of a run: a home directory, and a place to start.
#pragma once

#include "plan/host/facts.h"

namespace cordon::runtime {

// `facts.image`, if there is one, must be final, as its user decides whose home this is.
plan::ImageUserFacts gather_image_user_facts(const policy::Policy& policy,
                                             const plan::Facts& facts);

}  // namespace cordon::runtime
