// The Vagrant backend: a VM that is created for one run, with the namespace jail in it.
#pragma once

#include "backend/backend.h"

namespace cordon::backend {

const Backend& vagrant_backend();

}  // namespace cordon::backend
