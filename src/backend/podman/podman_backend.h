// A Podman container, with or without root.
#pragma once

#include "backend/backend.h"

namespace cordon {

const Backend& podman_backend();

}  // namespace cordon
