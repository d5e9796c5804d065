// Reverses an apply, using another transaction.
#pragma once

#include <string>
#include <vector>

#include "workspace/apply.h"
#include "workspace/git/scratch.h"

namespace cordon::workspace {

struct UndoJob {
  GitPlace place;
  // Overwrites the files that were edited since, and keeps those edits in the undo's transaction
  // directory. A ref that has moved since stays where it is.
  bool force = false;
  bool is_dry_run = false;
  Progress progress = [](size_t, size_t) {};
};

struct Undone {
  // The paths and refs that were edited since. If there are any, nothing was written.
  std::vector<std::string> edited;
  std::vector<std::string> kept_refs;  // in spite of `force`
  // What the undo does to the work tree, each with 'A', 'M' or 'D'.
  std::vector<std::pair<char, std::string>> paths;
  std::vector<RefChange> refs;
};

Undone undo_apply(Ledger& ledger, const Journal& applied, const UndoJob& job);

}  // namespace cordon::workspace
