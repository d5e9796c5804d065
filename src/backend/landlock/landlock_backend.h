// Landlock and seccomp alone, for hosts that forbid namespaces.
#pragma once

#include "backend/backend.h"

namespace cordon::backend {

const Backend& landlock_backend();

}  // namespace cordon::backend
