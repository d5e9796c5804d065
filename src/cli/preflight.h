// The check that `mcp` and `serve` make before they take requests.
#pragma once

#include "runtime/run.h"

namespace cordon::cli {

// Rejects an unusable policy at start-up, rather than at the agent's first call.
void preflight(runtime::RunRequest& request);

}  // namespace cordon::cli
