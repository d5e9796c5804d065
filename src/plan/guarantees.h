// What a backend promises, and how it works. A policy that needs more is refused.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "policy/policy.h"
#include "protocol/mechanisms.h"

namespace cordon {

// How a workspace reaches the sandbox.
enum class Strategy { overlay, copy, bind };

// The mechanism that decides which files the sandbox sees.
enum class FileView {
  mounts,  // mounts that Cordon makes
  engine,  // bind mounts that a container engine makes
  rules,   // only Landlock rules, on the host's own tree
};

struct Guarantees {
  std::string_view backend;
  bool files = false;       // only the planned paths can be read, and only the planned ones written
  bool processes = false;   // no other process can be seen or signalled
  bool privileges = false;  // nothing gains a right that the plan does not grant
  bool network = false;     // no route out
  bool secrets = false;     // nothing of the caller's environment or keys is inherited
  std::vector<Strategy> strategies;
  FileView view = FileView::mounts;
  RemoteKind remote_kind = RemoteKind::none;
  // The sandbox shares the host's PID and network namespaces. It therefore gets a subreaper, and
  // neither sockets nor a gateway.
  bool shares_host = false;
  bool kernel = false;           // the sandbox has a kernel of its own
  bool emulates_kernel = false;  // gVisor: no Landlock, seccomp listener or host sockets
  // A daemon or similar service creates the container. It sets the limits, and sees only the host's
  // mounts.
  bool has_daemon = false;
  bool supports_subordinate_ids = false;  // root in an image can have the caller's subordinate ids
  uint64_t own_memory = 0;                // bytes that the engine itself uses in Cordon's cgroup
  std::string_view warning;               // printed at every start
  std::string_view options;               // the valid --backend-option keys, separated by spaces

  // A remote backend receives a copy of the workspace, so it is never chosen automatically.
  [[nodiscard]] bool is_remote() const { return remote_kind != RemoteKind::none; }

  // If so, the host's kernel cannot see the workload's processes, sockets or tmpfs mounts.
  [[nodiscard]] bool has_other_kernel() const { return kernel || emulates_kernel; }

  // The highest risk level that the backend is fit for.
  [[nodiscard]] Risk risk() const {
    if (kernel || is_remote()) return Risk::high;
    return files && processes && network ? Risk::medium : Risk::low;
  }
};

// The policy needs something that this backend lacks. The message continues a sentence that starts
// with the backend's name.
class Unsupported : public Error {
 public:
  using Error::Error;
};

}  // namespace cordon
