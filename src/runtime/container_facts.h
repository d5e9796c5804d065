// Lays a dev container's settings over those of its image.
#pragma once

#include "image/store.h"
#include "plan/host/facts.h"

namespace cordon::runtime {

// Changes the user, the directory and the variables in `facts.image`. Without an `image`, it makes
// up enough facts to explain a start that would first pull or build one.
void add_container_facts(const policy::Policy& policy, const image::StoredImage* image,
                         plan::Facts& facts);

}  // namespace cordon::runtime
