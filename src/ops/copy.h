// `cordon cp`. The sandbox's side runs inside it, so it sees and may write just what a command
// does.
#pragma once

#include <optional>
#include <string>

#include "ops/sandbox.h"

namespace cordon {

struct CopyEnd {
  std::optional<SandboxAddress> sandbox;  // none: the host
  std::string path;
};

// A sandbox that is not running is started for the purpose. Without `risky`, what `apply` would
// hold back is not written into the real workspace.
void copy_across(const CopyEnd& from, const CopyEnd& to, bool risky, const Notify& notify);

}  // namespace cordon
