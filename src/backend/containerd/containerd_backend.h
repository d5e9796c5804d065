// A container of containerd's, through ctr.
#pragma once

#include "backend/backend.h"

namespace cordon {

const Backend& containerd_backend();

}  // namespace cordon
