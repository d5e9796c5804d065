// Whether a sandbox that is started ahead of its use can be told from one that is started then.
#pragma once

#include "runtime/request.h"

namespace cordon::runtime {

// Throws if it could.
void check_can_be_pooled(const plan::Plan& plan);
// Throws if the request would now start on another image than the plan's.
void check_image_is_current(const RunRequest& request, const plan::Plan& plan);

}  // namespace cordon::runtime
