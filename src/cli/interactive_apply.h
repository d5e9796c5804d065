// `apply --interactive`: asks about each file, hunk and conflict.
#pragma once

#include "ops/sandbox.h"

namespace cordon::cli {

// Narrows `request` to the answers. An answer applies only to the exact versions that were shown.
void choose_interactively(ops::Sandbox& sandbox, ops::ApplyRequest& request);

}  // namespace cordon::cli
