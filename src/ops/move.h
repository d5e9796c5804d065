// `cordon move`: switches a sandbox to another backend. Its changes, home and log are stored on
// this host with every backend, so they stay where they are.
#pragma once

#include "ops/sandbox.h"
#include "plan/layers/layers.h"
#include "runtime/run.h"

namespace cordon::ops {

// `options` must name the new backend, and `dropped` names the options to remove. A sandbox that
// `cordon create` left running is stopped and restarted on the new backend with its policy, and
// then the result is true. `request` supplies the front end's settings for that restart.
bool move_sandbox(Sandbox& sandbox, const std::vector<policy::Assignment>& options,
                  const std::vector<std::string>& dropped, runtime::RunRequest request,
                  const workspace::Notify& notify);

}  // namespace cordon::ops
