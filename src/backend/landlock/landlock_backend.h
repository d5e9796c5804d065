// Landlock and seccomp alone, for hosts that forbid namespaces.
#pragma once

#include "backend/backend.h"

namespace cordon {

const Backend& landlock_backend();

}  // namespace cordon
