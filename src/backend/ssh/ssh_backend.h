// Any Linux machine that the user's ssh reaches, with the namespace jail on it.
#pragma once

#include "backend/backend.h"

namespace cordon::backend {

const Backend& ssh_backend();

}  // namespace cordon::backend
