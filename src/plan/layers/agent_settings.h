// Reads the user's own settings of an agent, and takes the credentials out of them.
#pragma once

#include "plan/layers/ceiling.h"

namespace cordon::plan {

// Fills `policy.agent.imported`. An endpoint's variable that the settings set becomes one of the
// policy's, so this comes before the endpoints are resolved.
void read_agent_settings(const Ceiling& ceiling, const Place& place, policy::Policy& policy);

// Turns each credential in `policy.agent.imported` into a secret or masks it, and then merges each
// file's seed in. This comes after the endpoints, and before the secrets' sources are resolved.
void screen_agent_settings(const Ceiling& ceiling, policy::Policy& policy);

}  // namespace cordon::plan
