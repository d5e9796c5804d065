// The containerd backend: a container that is run through ctr.
#pragma once

#include "backend/backend.h"

namespace cordon::backend {

const Backend& containerd_backend();

}  // namespace cordon::backend
