// While a run has subordinate ids, its files may belong to them, and so be out of the caller's
// reach. Between runs all are the workload's again, and a list keeps their owners in the image.
#pragma once

#include "plan/plan.h"
#include "sys/fd.h"

namespace cordon {

inline constexpr const char* kLoanFile = "loan";  // in the sandbox's folder, while there is one

// In all of these, `sandbox` is its folder.

// Before a run with `plan.lent`: gives the image's files their owners. Needs a claim.
void begin_loan(FdRef sandbox, const Plan& plan);

// After it, or after a killed one. Does nothing if there was none. Needs a claim.
void end_loan(FdRef sandbox);

// Lets this process read a live sandbox's files, for good: it enters a user namespace.
void see_lent_files(FdRef sandbox);

}  // namespace cordon
