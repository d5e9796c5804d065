// Isolation by the kernel's namespaces, seccomp and Landlock, with no daemon and no privilege.
#pragma once

#include "backend/backend.h"

namespace cordon::backend {

const Backend& namespace_backend();

}  // namespace cordon::backend
