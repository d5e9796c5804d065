// A facility that the plan relies on has turned out not to work on this host. plan/refusals.h
// decides what to try next.
#pragma once

#include <string>

#include "base/error.h"

namespace cordon {
inline namespace sys {

enum class Facility {
  backend,           // the backend as a whole
  vm_snapshot,       // what `Backend::prepare` had built was damaged, and has been removed
  seccomp_listener,  // an outer sandbox has one, and the kernel allows no second
  staging_overlay,
  read_only_overlay,
  private_layer,    // the overlay that makes toolchains and caches copy-on-write
  subordinate_ids,  // a mapping that /etc/subuid and /etc/subgid allow
  cgroup,
};

class Refusal : public Error {
 public:
  Refusal(Facility facility, const Error& cause, std::string v1_controller = "")
      : Error(cause), facility_(facility), v1_controller_(std::move(v1_controller)) {}

  [[nodiscard]] Facility facility() const { return facility_; }
  // For a cgroup. Empty for v2.
  [[nodiscard]] const std::string& v1_controller() const { return v1_controller_; }

 private:
  Facility facility_;
  std::string v1_controller_;
};

// A refusal that can be caught by its facility.
template <Facility which>
class RefusalOf : public Refusal {
 public:
  explicit RefusalOf(const std::string& message, int code = 0)
      : Refusal(which, Error(message, code)) {}
};
using BackendRefused = RefusalOf<Facility::backend>;
using SnapshotLost = RefusalOf<Facility::vm_snapshot>;
using ListenerRefused = RefusalOf<Facility::seccomp_listener>;
using OverlayRefused = RefusalOf<Facility::staging_overlay>;
using LayerRefused = RefusalOf<Facility::read_only_overlay>;
using PrivateLayerRefused = RefusalOf<Facility::private_layer>;
using IdMappingRefused = RefusalOf<Facility::subordinate_ids>;

}  // namespace sys
}  // namespace cordon
