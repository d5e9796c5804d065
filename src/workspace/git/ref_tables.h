// In a reftable repository, "tables.list" names the files that contain the refs. On an overlay, the
// sandbox's list also names the host's tables, which the host's git deletes when it compacts them.
#pragma once

#include "workspace/staged_tree.h"

namespace cordon::workspace {

// Copies up the host tables that a changed "tables.list" names, so that the sandbox's refs stay
// readable. Returns whether any were copied.
bool copy_up_ref_tables(StagedTree& tree, const Survey& survey);

// Whether a path in a git directory is a reftable file. Its copy in the upper layer must be kept.
bool is_ref_table(std::string_view path);

}  // namespace cordon::workspace
