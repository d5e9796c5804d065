// Hiding a file does not hide what git has recorded of it.
#pragma once

#include "supervisor/supervisor.h"
#include "workspace/baseline.h"
#include "workspace/ledger.h"

namespace cordon {

// Warns of hidden files that are `tracked`, or that any ref, stash or reflog leads to. Git is asked
// inside the sandbox, because the repository's config may be the workload's.
void warn_of_history(const Plan& plan, PathSet tracked, Supervisor& supervisor,
                     const Notify& notify);

// Throws if a hidden file would go to another machine among git's objects, unless that is accepted.
void check_history_stays(const Plan& plan, PathSet tracked);

}  // namespace cordon
