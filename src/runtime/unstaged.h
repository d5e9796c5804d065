// Tells the user of files that a command has written, and that no diff will show.
#pragma once

#include <cstdint>

#include "plan/plan.h"
#include "state/staging.h"

namespace cordon::runtime {

// A hidden path is never staged.
void warn_of_hidden_writes(state::Staging& staging, const workspace::Notify& notify);

// Reports files that were written next to the workspace, in the private home, since `started`. They
// then keep the sandbox from being removed as empty.
void report_files_beside_workspace(const plan::Plan& plan, const state::SandboxDirectory& directory,
                                   int64_t started, const workspace::Notify& notify);

}  // namespace cordon::runtime
