// What a backend promises, and how it works. A policy that needs more is refused.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "policy/policy.h"
#include "base/error.h"

namespace cordon {

// How a workspace reaches the sandbox.
enum class Strategy { overlay, copy, bind };

// What decides which files there are.
enum class FileView {
  mounts,  // that Cordon makes
  engine,  // binds that an engine makes
  rules,   // Landlock's alone, on the host's own tree
};

// What holds the sandbox, if it is on another machine.
enum class FarSide : uint8_t {
  none,
  jail,        // Cordon's own, among that machine's programs
  containers,  // an engine's, on an image that it pulls
};
constexpr FarSide last_value(FarSide /*any*/) { return FarSide::containers; }

struct Guarantees {
  std::string_view backend;
  bool files = false;       // only the planned paths can be read, and only the planned ones written
  bool processes = false;   // no other process can be seen or signalled
  bool privileges = false;  // nothing gains a right that the plan does not grant
  bool network = false;     // no route out
  bool secrets = false;     // nothing of the caller's environment or keys is inherited
  std::vector<Strategy> strategies;
  FileView view = FileView::mounts;
  FarSide far_side = FarSide::none;
  // It has the host's processes and network, so it gets a keeper, and neither sockets nor a
  // gateway.
  bool shares_host = false;
  bool kernel = false;           // it has one of its own
  bool emulates_kernel = false;  // without Landlock, a seccomp listener or the host's sockets
  bool has_daemon = false;   // or the like, which sets the limits and sees only the host's mounts
  bool lends_ids = false;    // root in an image can have the caller's subordinate ids
  uint64_t own_memory = 0;   // what its engine takes inside Cordon's cgroup
  std::string_view warning;  // said at every start
  std::string_view options;  // its keys for --backend-option, separated by spaces

  // Such a backend gets the workspace, so it is used only by its name.
  [[nodiscard]] bool is_far() const { return far_side != FarSide::none; }

  // The host's kernel then has none of the workload's processes, sockets or folders in memory.
  [[nodiscard]] bool has_other_kernel() const { return kernel || emulates_kernel; }

  // The highest that it meets.
  [[nodiscard]] Risk risk() const {
    if (kernel || is_far()) return Risk::high;
    return files && processes && network ? Risk::medium : Risk::low;
  }
};

// The policy needs something that this backend lacks. The message follows the backend's name.
class Unsupported : public Error {
 public:
  using Error::Error;
};

}  // namespace cordon
