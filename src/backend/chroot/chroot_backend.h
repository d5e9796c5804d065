// The chroot backend: a private file tree, but the host's processes stay visible. For trusted code.
#pragma once

#include "backend/backend.h"

namespace cordon::backend {

const Backend& chroot_backend();

}  // namespace cordon::backend
