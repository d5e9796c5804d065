// A guest that is running inside its isolation, as the jail and every backend return it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "base/error.h"
#include "plan/plan.h"
#include "protocol/outcome.h"
#include "protocol/remote_messages.h"
#include "sys/poller.h"
#include "sys/process.h"
#include "sys/refusal.h"

namespace cordon::confine {

// What a start has created besides the guest. Destroying it blocks until all of that is gone.
using BackendResources = std::shared_ptr<void>;

// Monitors a VM or a remote machine from within the supervisor's loop.
class Monitor {
 public:
  virtual ~Monitor() = default;
  virtual void watch(Poller& poller) = 0;
  // Called before the guest's process is killed, for slow work that can be interrupted.
  virtual void finish(const Process& /*guest*/) {}
  // Stops or continues the whole machine from outside, and returns once that is done.
  virtual void freeze(bool /*is_frozen*/) {}
  // Why the machine has stopped or is stopping, if it has.
  virtual std::optional<protocol::Outcome> termination_reason() = 0;
  // How many processes the memory limit has killed on a remote machine.
  virtual uint64_t memory_kills() { return 0; }
  // The tail of the output of the machine's kernel and of the process that runs it.
  virtual std::string console() = 0;
  [[nodiscard]] virtual std::optional<protocol::TransferCounts> transferred() const {
    return std::nullopt;
  }
};

// For each private tree with layers, by its storage: its overlay, without the mounts inside it.
using Overlays = std::map<std::string, Fd>;

struct StartedGuest {
  BackendResources resources;
  Fd channel;
  bool passes_descriptors = false;  // the channel is a local socket
  Process process;                  // ending it ends everything in the sandbox
  Fd root;                 // the sandbox's root, if /proc/PID/root will not be accessible later
  std::string view = "/";  // where the plan's tree is mounted for `process`
  std::optional<plan::ConfirmedLimits> confirmed;        // after an engine's start
  std::optional<remote_message::Running> remote_report;  // after a start on another machine
  std::string warning;
  std::shared_ptr<Monitor> monitor;
  Overlays overlays;

  void end() {
    process.end();
    root.close();
    overlays.clear();
    resources.reset();
  }
};

// The sandbox's first process calls this before anything else, to join the limiting cgroups.
using JoinCgroups = std::function<void()>;

}  // namespace cordon::confine
