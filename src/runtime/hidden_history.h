// Checks git's history for hidden files: hiding a file does not hide its committed versions.
#pragma once

#include "supervisor/supervisor.h"
#include "workspace/ledger.h"
#include "workspace/manifest.h"

namespace cordon::runtime {

// Warns about hidden files that are in `tracked` or reachable from any ref, stash or reflog. Git
// runs inside the sandbox, because the workload may have written the repository's config.
void warn_of_history(const plan::Plan& plan, workspace::PathSet tracked,
                     supervisor::Supervisor& supervisor, const workspace::Notify& notify);

// Throws if git's objects would carry a hidden file to a remote machine, unless the backend option
// send-history is true.
void check_history_may_be_sent(const plan::Plan& plan, workspace::PathSet tracked);

}  // namespace cordon::runtime
