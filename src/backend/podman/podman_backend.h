// A Podman container, with or without root.
#pragma once

#include "confine/backend.h"

namespace cordon {

const Backend& podman_backend();

}  // namespace cordon
