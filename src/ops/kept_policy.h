// The policy that a sandbox has, or had at its last start.
#pragma once

#include "ops/sandbox.h"
#include "plan/layers/layers.h"
#include "runtime/request.h"

namespace cordon::ops {

// The stored options of the last start or move, plus the rules added to `live`, which may be null.
plan::PolicySources kept_sources(const Sandbox& sandbox, client::LiveSandbox* live);
plan::PolicySources live_sources(client::LiveSandbox& live);

// A request to start the sandbox as it runs now. For one that has stopped, it has the options of
// the last start, and the policy's files as they are now.
runtime::RunRequest request_like_last(const Sandbox& sandbox);
// Its plan, only for showing. Secrets and endpoints depend on the variables of whoever started the
// sandbox, so they are taken from the log.
plan::Plan plan_like_last(const Sandbox& sandbox);

}  // namespace cordon::ops
