// A Podman container, with or without root.
#pragma once

#include "backend/backend.h"

namespace cordon::backend {

const Backend& podman_backend();

}  // namespace cordon::backend
