// The plan's file tree in a form that an engine can build: a root directory, with bind mounts and
// tmpfs mounts on it. The engine provides /proc and /dev.
#pragma once

#include <map>
#include <string>

#include "base/path.h"
#include "plan/plan.h"

namespace cordon::backend {

struct Bind {
  std::string source;  // empty for a tmpfs
  bool writable = false;
  // Without a daemon, the launcher makes an idmapped mount of this on `source`, in its own mount
  // namespace.
  const plan::Mount* shifted = nullptr;
  std::string original;  // the path as Cordon sees it, if only the launcher has it at `source`

  [[nodiscard]] const std::string& real_path() const {
    return original.empty() ? source : original;
  }
};

struct Layout {
  Bind root;
  std::map<std::string, Bind, PathOrder> binds;  // by target
  std::vector<std::string> tmpfs_options;
};

// Fills the plan's scratch directory, and creates every mount point, so that the engine creates
// none as root. `socket`, unless empty, is bind-mounted where the guest looks for it.
Layout lay_out(const plan::Plan& plan, const std::string& socket);

// Creates the plan's scratch directory, or empties it.
void make_scratch(const plan::Plan& plan);

// Throws unless each bind mount of a host path shows, under `root`, the same inode as its source
// opened without following symlinks.
void confirm_binds(const Layout& layout, FdRef root);

}  // namespace cordon::backend
