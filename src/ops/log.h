// `cordon log`: finds a sandbox's audit log, which may outlive the sandbox.
#pragma once

#include <optional>

#include "ops/sandbox.h"

namespace cordon::ops {

struct FoundLog {
  policy::SandboxName name;
  Fd directory;
  std::optional<state::SandboxDirectory> sandbox;  // missing if the sandbox has been removed
};

// With `last`, opens the most recently written log of any sandbox. Throws if there is no log.
FoundLog open_log(const SandboxAddress& address, bool last, const workspace::Notify& notify);

// Deletes the retained log of a sandbox that has been removed.
void forget_log_of(const policy::SandboxName& name);

}  // namespace cordon::ops
