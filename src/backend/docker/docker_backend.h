// The Docker backend. All files are bind mounts, so the image holds only the symlinks in /.
#pragma once

#include "backend/backend.h"

namespace cordon::backend {

const Backend& docker_backend();

}  // namespace cordon::backend
