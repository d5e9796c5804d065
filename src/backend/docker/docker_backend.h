// A Docker container. The files are all binds, so its image holds only the root's links.
#pragma once

#include "backend/backend.h"

namespace cordon {

const Backend& docker_backend();

}  // namespace cordon
