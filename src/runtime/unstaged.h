// Tells the user of files that a command has written, and that no diff will show.
#pragma once

#include <cstdint>
#include "plan/plan.h"
#include "state/staging.h"

namespace cordon {

// A hidden path is never staged.
void warn_of_hidden_writes(Staging& staging, const Notify& notify);

// Reports files that were written next to the workspace, in the private home, since `started`. They
// then keep the sandbox from being removed as empty.
void report_files_beside_workspace(const Plan& plan, const SandboxDirectory& directory, int64_t started, const Notify& notify);

}  // namespace cordon
