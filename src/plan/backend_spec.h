// What a backend says of itself. A policy that needs more is refused.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "policy/policy.h"
#include "protocol/mechanisms.h"

namespace cordon::plan {

// How a workspace reaches the sandbox: as a private tree with layers beneath it, as a private tree
// alone, or as the real directory.
enum class Strategy { overlay, copy, bind };

// The mechanism that decides which files the sandbox sees.
enum class FileView {
  mounts,  // mounts that Cordon makes
  engine,  // bind mounts that a container engine makes
  rules,   // only Landlock rules, on the host's own tree
};

// What a backend promises its users. `explain` reports these, and `verify` checks them.
struct Guarantees {
  bool files = false;       // only the planned paths can be read, and only the planned ones written
  bool processes = false;   // no other process can be seen or signalled
  bool privileges = false;  // nothing gains a right that the plan does not grant
  bool network = false;     // no route out
  bool secrets = false;     // nothing of the caller's environment or keys is inherited
  bool system_calls = false;  // the workload's system calls do not go to the host's kernel
  bool own_kernel = false;    // they go to a real kernel, which runs nothing else of the host's
};

// The promises of a container: all but the last two.
inline constexpr Guarantees kContainerGuarantees = {true, true, true, true, true};
// The promises of a sandbox among the host's own processes.
inline constexpr Guarantees kSharedHostGuarantees = {
    .files = true, .privileges = true, .network = true, .secrets = true};

// How a backend works. A backend declares these, and only plan/ reads them: it turns them into the
// decisions of a Plan, which is all that other layers go by. scripts/check_layers.py enforces that.
struct Traits {
  std::vector<Strategy> strategies;
  FileView view = FileView::mounts;
  protocol::RemoteKind remote_kind = protocol::RemoteKind::none;
  // The sandbox shares the host's PID and network namespaces. It therefore gets a subreaper, and
  // neither sockets nor a gateway.
  bool shares_host = false;
  bool is_vm = false;
  bool emulates_kernel = false;  // gVisor: no Landlock, seccomp listener or host sockets
  // A daemon or similar service creates the container. It sets the limits, and sees only the host's
  // mounts.
  bool has_daemon = false;
  bool supports_subordinate_ids = false;  // root in an image can have the caller's subordinate ids
  uint64_t own_memory = 0;                // bytes that the engine itself uses in Cordon's cgroup

  [[nodiscard]] bool is_remote() const { return remote_kind != protocol::RemoteKind::none; }
  // If so, the host's kernel cannot see the workload's processes, sockets or tmpfs mounts.
  [[nodiscard]] bool has_other_kernel() const { return is_vm || emulates_kernel; }
};

struct BackendSpec {
  std::string_view name;
  Guarantees guarantees;
  Traits traits;
  std::string_view options;  // the valid --backend-option keys, separated by spaces
  std::string_view warning;  // printed at every start

  // A remote backend receives a copy of the workspace, so it is never chosen automatically.
  [[nodiscard]] bool is_remote() const { return traits.is_remote(); }

  // The highest risk level that the backend is fit for.
  [[nodiscard]] policy::Risk risk() const {
    if (guarantees.own_kernel || is_remote()) return policy::Risk::high;
    return guarantees.files && guarantees.processes && guarantees.network ? policy::Risk::medium
                                                                          : policy::Risk::low;
  }
};

// The policy needs something that this backend lacks. The message continues a sentence that starts
// with the backend's name.
class Unsupported : public Error {
 public:
  using Error::Error;
};

}  // namespace cordon::plan
