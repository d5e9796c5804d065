// A Vagrant machine that is made for one run, with the namespace jail on it.
#pragma once

#include "backend/backend.h"

namespace cordon {

const Backend& vagrant_backend();

}  // namespace cordon
