// The choices of a plan that messages carry to a guest or a remote agent.
#pragma once

#include <cstdint>

namespace cordon::protocol {

// What isolates a sandbox that runs on a remote machine.
enum class RemoteKind : uint8_t {
  none,
  jail,        // Cordon's namespace jail, with that machine's programs
  containers,  // a container engine, with an image that it pulls
};
constexpr RemoteKind last_value(RemoteKind /*any*/) { return RemoteKind::containers; }

enum class Enforcer {
  cgroup_v2,
  cgroup_v1,
  rlimit,
  watchdog,
  timer,
  engine,  // provisional, until the engine's cgroups are checked after the start
  guest,
};
constexpr Enforcer last_value(Enforcer /*any*/) { return Enforcer::guest; }

struct FilterChoice {
  bool allow_nesting = false;
  bool intercept_renames = false;
  bool forbid_set_id = false;
  bool intercept_connects = false;
  // Each command then gets a second filter, which does all the intercepting.
  bool trace = false;
  bool intercept_chowns = false;  // only together with `intercept_renames`
  [[nodiscard]] bool has_listener() const {
    return !trace && (intercept_renames || intercept_connects);
  }
  bool operator==(const FilterChoice&) const = default;
};

}  // namespace cordon::protocol
