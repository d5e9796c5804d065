// Copies the user's instructions, skills and settings into a private home. Only what has changed on
// the host is written again, so the sandbox's own edits last until then.
#pragma once

#include "plan/host/place.h"
#include "plan/plan.h"
#include "workspace/ledger.h"

namespace cordon::state {

// In a sandbox's directory: what was last imported.
inline constexpr const char* kImportsFile = "imported";

void import_into_home(const plan::Plan& plan, const plan::Place& place, FdRef sandbox,
                      const workspace::Notify& notify);

}  // namespace cordon::state
