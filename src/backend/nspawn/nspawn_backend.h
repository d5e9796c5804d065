// A systemd-nspawn container.
#pragma once

#include "confine/backend.h"

namespace cordon {

const Backend& nspawn_backend();

}  // namespace cordon
