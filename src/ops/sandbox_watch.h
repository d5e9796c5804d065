// Follows all sandboxes of the state directory, for a front end that shows them live. It waits on
// inotify, and polls only for what gives no event: CPU and memory, and remote files.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ops/list.h"

namespace cordon::ops {

struct SandboxNews {
  std::function<void(const std::vector<SandboxInfo>& all)> on_list;  // once, before the others
  // These may be called although nothing has changed.
  std::function<void(const SandboxInfo& info)> on_update;
  std::function<void(const std::string& name)> on_removal;
  // These two are only for the `open` sandboxes.
  std::function<void(const std::string& name)> on_files;
  std::function<void(const std::string& name)> on_log;  // or its turns
};

// Returns once `output` has been closed at its other end. The `open` sandboxes are watched more
// closely, and on the host's side too, where an edit may cause a conflict.
void watch_sandboxes(const std::vector<std::string>& open, const SandboxNews& news, FdRef output);

}  // namespace cordon::ops
