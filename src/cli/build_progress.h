// Shows a build's steps and output on standard error, and asks before it pulls.
#pragma once

#include "ops/build.h"

namespace cordon::cli {

// Sets all of the request's callbacks. Call it once the request has its policy.
void show_build_progress(ops::BuildRequest& request, bool pulls_without_asking);

}  // namespace cordon::cli
