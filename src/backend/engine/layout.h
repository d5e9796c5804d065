// The plan's file tree as an engine can make it: a root folder, and binds and memory folders on it.
// The engine brings /proc and /dev.
#pragma once

#include <map>
#include <string>

#include "plan/plan.h"
#include "base/path.h"

namespace cordon {

struct Bind {
  std::string source;  // empty for a memory folder
  bool writable = false;
  // Without a daemon, the launcher mounts this on `source` in a mount namespace of its own.
  const Mount* shifted = nullptr;
  std::string original;  // where Cordon sees it, if only the launcher sees it at `source`

  [[nodiscard]] const std::string& real_path() const {
    return original.empty() ? source : original;
  }
};

struct Layout {
  Bind root;
  std::map<std::string, Bind, PathOrder> binds;  // by target
  std::vector<std::string> memory_options;
};

// Fills the plan's scratch folder, and makes every mount point, so that the engine makes none as
// root. `socket` is bound where the guest looks for it, unless it is empty.
Layout lay_out(const Plan& plan, const std::string& socket);

// An empty scratch folder.
void make_scratch(const Plan& plan);

}  // namespace cordon
