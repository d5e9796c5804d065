// The Docker backend for a remote daemon: a relay container, a sandbox container and their volume.
#pragma once

#include "backend/backend.h"

namespace cordon::backend {

const Backend& remote_docker_backend();

}  // namespace cordon::backend
