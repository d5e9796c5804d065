// The Kubernetes backend: one restricted Pod for each sandbox, made with the user's kubeconfig.
#pragma once

#include "backend/backend.h"

namespace cordon::backend {

const Backend& kubernetes_backend();

}  // namespace cordon::backend
