// Takes an apply back, in a transaction of the same kind.
#pragma once

#include <string>
#include <vector>

#include "workspace/apply.h"

namespace cordon {

// Returns the paths that were edited since `applied`; nothing is written if there are any. With
// `force` they are overwritten, and kept in the undo's own record.
std::vector<std::string> undo_apply(Ledger& ledger, const Journal& applied, bool force,
                                    const Progress& progress);

}  // namespace cordon
