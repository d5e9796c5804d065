// A backend does one thing: it starts the guest inside its isolation, and hands back a byte stream.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "plan/place.h"
#include "plan/plan.h"
#include "sys/error.h"
#include "sys/poller.h"
#include "sys/process.h"

namespace cordon {

// What a start has made besides the guest. Destroying it waits until all of that is gone.
using Remains = std::shared_ptr<void>;

// Looks after a machine from within the supervisor's loop.
class Attendant {
 public:
  struct Mishap {
    bool is_lack_of_memory = false;
    std::string message;
  };

  virtual ~Attendant() = default;
  virtual void watch(Poller& poller) = 0;
  // What has ended the machine, or is ending it.
  virtual std::optional<Mishap> mishap() = 0;
  // The end of what its kernel and its own process have said.
  virtual std::string console() = 0;
};

struct StartedGuest {
  Remains remains;
  Fd channel;
  bool passes_descriptors = false;           // the channel is a local socket
  Process process;                           // ending it ends everything in the sandbox
  Fd root;                                   // its files, where /proc will not show them later
  std::optional<ConfirmedLimits> confirmed;  // after an engine's start
  std::string warning;
  std::shared_ptr<Attendant> attendant;

  void end() {
    process.end();
    root.close();
    remains.reset();
  }
};

// This host cannot run the backend after all. Another one may serve.
class BackendRefused : public Error {
 public:
  using Error::Error;
};

// What `prepare` had made was damaged, and is gone now.
class PreparationLost : public Error {
 public:
  using Error::Error;
};

using Announce = std::function<void(const std::string& step)>;

// The first process calls this before all else, to put itself under the limits.
using Enrol = std::function<void()>;

class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual Guarantees guarantees() const = 0;

  // Why it cannot run here, and what to do. Without `by_trying`, only as far as a glance tells.
  [[nodiscard]] virtual std::optional<std::string> obstacle(const Place& place,
                                                            bool by_trying) const = 0;

  // Adds what only it knows, from a glance at the host. Throws on a bad option of its own.
  virtual void complete(Plan& /*plan*/) const {}

  // The slow work of a first use, for a plan whose machine is not prepared. Plan again after it.
  virtual void prepare(const Plan& /*plan*/, const Announce& /*announce*/) const {}

  [[nodiscard]] virtual StartedGuest start(const Plan& plan, const Enrol& enrol) const = 0;

  // For `gc`: removes what it keeps in its engine between runs.
  virtual void tidy(const Place& /*place*/) const {}
};

}  // namespace cordon
