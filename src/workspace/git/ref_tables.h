// In a reftable repository one list names the tables that hold the refs. On an overlay the
// sandbox's list also names tables of the host's, which the host's git deletes when it compacts
// them.
#pragma once

#include "workspace/staged_tree.h"

namespace cordon {

// Copies the host's tables that a changed list names into the upper layer, so that the sandbox's
// refs stay readable. Returns whether there were any.
bool copy_up_ref_tables(StagedTree& tree, const Survey& survey);

// Whether a path in a git directory is such a table, whose copy must stay.
bool is_ref_table(std::string_view path);

}  // namespace cordon
