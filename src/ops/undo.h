// `cordon undo`: takes the last apply back.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ops/sandbox.h"
#include "workspace/undo.h"

namespace cordon::ops {

struct PastApply {
  int64_t time = 0;
  std::string sandbox;
  std::string summary;
  std::string id;
};

struct UndoResult {
  std::optional<PastApply> apply;  // empty if there is none to undo
  std::string kept_in;             // the directory that holds what the undo removed
  workspace::Undone undone;
};

// Both take the applies of the named sandbox or, without a name, those into the workspace.

// Those that have not been undone, the latest first.
std::vector<PastApply> list_applies(const SandboxAddress& address, const workspace::Notify& notify);
// Sets the job's `place`. With `only`, throws kOutdated unless that is the id of the last apply.
UndoResult undo_last_apply(const SandboxAddress& address, workspace::UndoJob job,
                           const workspace::Notify& notify,
                           const std::optional<std::string>& only = std::nullopt);

}  // namespace cordon::ops
