// A file tree of its own among the host's processes, for trusted code.
#pragma once

#include "backend/backend.h"

namespace cordon {

const Backend& chroot_backend();

}  // namespace cordon
