// The EC2 backend: an instance that is launched for one run, with the namespace jail on it.
#pragma once

#include "backend/backend.h"

namespace cordon::backend {

const Backend& ec2_backend();

}  // namespace cordon::backend
