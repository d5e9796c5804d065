// A systemd-nspawn container.
#pragma once

#include "backend/backend.h"

namespace cordon::backend {

const Backend& nspawn_backend();

}  // namespace cordon::backend
