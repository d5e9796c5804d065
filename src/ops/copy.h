// `cordon cp`. The sandbox's half of a copy runs inside the sandbox, so it has exactly the access
// that a command has.
#pragma once

#include <optional>
#include <string>

#include "ops/sandbox.h"

namespace cordon::ops {

struct CopyEnd {
  std::optional<SandboxAddress> sandbox;  // none: the host
  std::string path;
};

// Starts a stopped sandbox for the duration of the copy. Unless `risky` is set, refuses to write
// paths into the real workspace that `apply` would hold back.
void copy_across(const CopyEnd& from, const CopyEnd& to, bool risky,
                 const workspace::Notify& notify);

}  // namespace cordon::ops
