// A backend does one thing: it starts the guest inside its isolation, and hands back a byte stream.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "base/error.h"
#include "plan/host/place.h"
#include "plan/plan.h"
#include "sys/poller.h"
#include "sys/process.h"

namespace cordon {

// What a start has created besides the guest. Destroying it blocks until all of that is gone.
using BackendResources = std::shared_ptr<void>;

struct TerminationReason {
  enum class Kind : uint8_t { error, memory, disk, timeout };
  friend constexpr Kind last_value(Kind /*any*/) { return Kind::timeout; }
  Kind kind = Kind::error;
  std::string message;
  static auto fields(auto& self) { return std::tie(self.kind, self.message); }
};

// Bytes on the connection to a remote machine, not counting Cordon's own programs.
struct TransferCounts {
  uint64_t sent = 0;
  uint64_t received = 0;
  static auto fields(auto& self) { return std::tie(self.sent, self.received); }
};

// Monitors a VM or a remote machine from within the supervisor's loop.
class Monitor {
 public:
  virtual ~Monitor() = default;
  // Adds to the plan what became known only at the start.
  virtual void amend(Plan& /*plan*/) const {}
  virtual void watch(Poller& poller) = 0;
  // Called before the guest's process is killed, for slow work that can be interrupted.
  virtual void finish(const Process& /*guest*/) {}
  // Why the machine has stopped or is stopping, if it has.
  virtual std::optional<TerminationReason> termination_reason() = 0;
  // The tail of the output of the machine's kernel and of the process that runs it.
  virtual std::string console() = 0;
  [[nodiscard]] virtual std::optional<TransferCounts> transferred() const { return std::nullopt; }
};

struct StartedGuest {
  BackendResources resources;
  Fd channel;
  bool passes_descriptors = false;  // the channel is a local socket
  Process process;                  // ending it ends everything in the sandbox
  Fd root;                 // the sandbox's root, if /proc/PID/root will not be accessible later
  std::string view = "/";  // where the plan's tree is mounted for `process`
  std::optional<ConfirmedLimits> confirmed;  // after an engine's start
  std::string warning;
  std::shared_ptr<Monitor> monitor;

  void end() {
    process.end();
    root.close();
    resources.reset();
  }
};

// The backend has turned out not to work on this host. Another backend may.
class BackendRefused : public Error {
 public:
  using Error::Error;
};

// What `prepare` had built was damaged, and has been removed.
class PreparationLost : public Error {
 public:
  using Error::Error;
};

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

// The sandbox's first process calls this before anything else, to join the limiting cgroups.
using JoinCgroups = std::function<void()>;

class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual Guarantees guarantees() const = 0;

  // The backend that does the actual work, where that depends on how the user's engine is set up.
  [[nodiscard]] virtual const Backend& variant(const Place& /*place*/) const { return *this; }

  // Why the backend cannot run here, and what to do. Without `by_trying`, only cheap checks are
  // made.
  [[nodiscard]] virtual std::optional<std::string> obstacle(const Place& place,
                                                            bool by_trying) const = 0;

  // Adds backend-specific details to the plan, using only cheap checks of the host. Throws on a bad
  // --backend-option.
  virtual void complete(Plan& /*plan*/) const {}

  // Does the slow work of a first use, for a plan whose VM is not prepared. Plan again afterwards.
  virtual void prepare(const Plan& /*plan*/, const Announce& /*announce*/) const {}

  [[nodiscard]] virtual StartedGuest start(const Plan& plan, const JoinCgroups& join_cgroups,
                                           const ProgressReporter& reporter) const = 0;

  // For `gc`: removes what the backend caches in its engine between runs.
  virtual void prune_cache(const Place& /*place*/) const {}
  // For `gc`: removes the machines of runs that were killed.
  [[nodiscard]] virtual SweepResult sweep(const Place& /*place*/) const { return {}; }
};

}  // namespace cordon
