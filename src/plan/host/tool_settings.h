// The settings of version managers, and their trust in the workspace, as files for the private
// home.
#pragma once

#include "plan/host/toolchains.h"
#include "plan/host/user_settings.h"

namespace cordon::plan {

// Adds to `settings`, `aliases` and `notices`. Whatever may be a credential is left out.
void add_tool_settings(UserSettings& user, Toolchains& toolchains);

}  // namespace cordon::plan
