// Makes an image's files ready for a start, in the form that the backend needs.
#pragma once

#include "plan/plan.h"

namespace cordon::state {

void prepare_image_storage(const plan::Plan& plan);

}  // namespace cordon::state
