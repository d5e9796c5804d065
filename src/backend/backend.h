// A backend does one thing: it starts the guest inside its isolation, and hands back a byte stream.
#pragma once

#include <functional>
#include <optional>

#include "base/error.h"
#include "confine/started_guest.h"
#include "plan/host/place.h"
#include "plan/plan.h"
#include "sys/refusal.h"

namespace cordon::backend {

using Announce = std::function<void(const std::string& step)>;

// How a slow start keeps the user informed.
struct ProgressReporter {
  Announce announce;
  std::function<void(const char* label, uint64_t done, uint64_t total)> progress;  // may be empty
};

struct SweepResult {
  size_t machines = 0;
  std::vector<std::string> failures;
};

class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual plan::BackendSpec spec() const = 0;

  // The backend that does the actual work, where that depends on how the user's engine is set up.
  [[nodiscard]] virtual const Backend& variant(const plan::Place& /*place*/) const { return *this; }

  // Why the backend cannot run here, and what to do. Without `by_trying`, only cheap checks are
  // made.
  [[nodiscard]] virtual std::optional<std::string> obstacle(const plan::Place& place,
                                                            bool by_trying) const = 0;

  // Adds backend-specific details to the plan, using only cheap checks of the host. Throws on a bad
  // --backend-option.
  virtual void complete(plan::Plan& /*plan*/) const {}

  // Does the slow work of a first use, for a plan whose VM is not prepared. Plan again afterwards.
  virtual void prepare(const plan::Plan& /*plan*/, const Announce& /*announce*/) const {}

  [[nodiscard]] virtual confine::StartedGuest start(const plan::Plan& plan,
                                                    const confine::JoinCgroups& join_cgroups,
                                                    const ProgressReporter& reporter) const = 0;

  // For `gc`: removes what the backend caches in its engine between runs.
  virtual void prune_cache(const plan::Place& /*place*/) const {}
  // For `gc`: removes the machines of runs that were killed.
  [[nodiscard]] virtual SweepResult sweep(const plan::Place& /*place*/) const { return {}; }
};

}  // namespace cordon::backend
