// The docker backend, where the daemon is on another machine: a pair of containers and a volume.
#pragma once

#include "backend/backend.h"

namespace cordon {

const Backend& remote_docker_backend(const Guarantees& local);

}  // namespace cordon
