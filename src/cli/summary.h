// Changes in a few lines.
#pragma once

#include <string>
#include <vector>

#include "runtime/run.h"

namespace cordon {

// "2 added, 1 deleted"
std::string tally(const ChangeSet& set);

// A path for a list: quoted if it is unusual, and with a slash after a folder.
std::string listed_path(const Change& change);

// " (risky: ...)" and " (conflict: ...)", as far as they apply.
std::string remarks(const Change& change);

// Shortened if there are many, but never at the cost of a deletion or a risky change.
std::vector<std::string> summary_lines(const ChangeSet& set);

// What has happened to git's own files; empty if nothing has.
std::vector<std::string> git_summary(const ChangeSet& set);

void summarise_run(const RunResult& result, bool discarded);

}  // namespace cordon
