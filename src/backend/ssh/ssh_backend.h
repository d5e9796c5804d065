// Any Linux machine that the user's ssh reaches, with the namespace jail on it.
#pragma once

#include "backend/backend.h"

namespace cordon {

const Backend& ssh_backend();

}  // namespace cordon
