// Reverses an apply, using another transaction.
#pragma once

#include <string>
#include <vector>

#include "workspace/apply.h"

namespace cordon::workspace {

// Returns the paths edited since `applied`; if there are any, nothing is written. With `force` they
// are overwritten instead, and the edited versions are kept in the undo's transaction directory.
std::vector<std::string> undo_apply(Ledger& ledger, const Journal& applied, bool force,
                                    const Progress& progress);

}  // namespace cordon::workspace
