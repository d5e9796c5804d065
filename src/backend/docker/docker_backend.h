// The Docker backend. All files are bind mounts, so the image holds only the symlinks in /.
#pragma once

#include "backend/backend.h"

namespace cordon {

const Backend& docker_backend();

}  // namespace cordon
