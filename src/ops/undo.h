// `cordon undo`: takes the last apply back.
#pragma once

#include <string>
#include <vector>

#include "ops/sandbox.h"

namespace cordon::ops {

struct UndoResult {
  bool found = false;  // whether there was an apply to undo
  std::string sandbox;
  std::string kept_in;              // the directory that holds what the undo removed
  std::vector<std::string> edited;  // paths edited since; if any, nothing was written
};

// Undoes the last apply of the named sandbox or, without a name, the last apply into the workspace.
UndoResult undo_last_apply(const SandboxAddress& address, bool force,
                           const workspace::Progress& progress, const workspace::Notify& notify);

}  // namespace cordon::ops
