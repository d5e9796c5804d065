// One restricted Pod a sandbox, through the user's kubeconfig.
#pragma once

#include "backend/backend.h"

namespace cordon {

const Backend& kubernetes_backend();

}  // namespace cordon
