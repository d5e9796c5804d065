// Short summaries of staged changes.
#pragma once

#include <string>
#include <vector>

#include "runtime/run.h"
#include "workspace/patch.h"

namespace cordon::cli {

// Returns " (risky: ...)" and " (conflict: ...)", where they apply.
std::string remarks(const workspace::Change& change);

// One line for each change. Long lists are truncated, with priority for deletions, risky changes
// and conflicts.
std::vector<std::string> summary_lines(const workspace::ChangeSet& set);

// Describes the changes to refs and other git files; empty if there are none.
std::vector<std::string> git_summary(const workspace::ChangeSet& set);

void summarise_run(const runtime::RunResult& result, bool discarded);

}  // namespace cordon::cli
