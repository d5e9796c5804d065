// A backend does one thing: it starts the guest inside its isolation, and hands back a byte stream.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "plan/host/place.h"
#include "plan/plan.h"
#include "base/error.h"
#include "sys/poller.h"
#include "sys/process.h"

namespace cordon {

// What a start has made besides the guest. Destroying it waits until all of that is gone.
using Remains = std::shared_ptr<void>;

struct Mishap {
  enum class Kind : uint8_t { error, memory, disk, timeout };
  friend constexpr Kind last_value(Kind /*any*/) { return Kind::timeout; }
  Kind kind = Kind::error;
  std::string message;
  static auto fields(auto& self) { return std::tie(self.kind, self.message); }
};

// Bytes on the link to another machine, without Cordon's own programs.
struct TransferCounts {
  uint64_t sent = 0;
  uint64_t received = 0;
  static auto fields(auto& self) { return std::tie(self.sent, self.received); }
};

// Looks after a machine from within the supervisor's loop.
class Attendant {
 public:
  virtual ~Attendant() = default;
  // Puts into the plan what only the start has shown.
  virtual void amend(Plan& /*plan*/) const {}
  virtual void watch(Poller& poller) = 0;
  // Before the guest's process is ended, for what may take long and can be interrupted.
  virtual void finish(const Process& /*guest*/) {}
  // What has ended the machine, or is ending it.
  virtual std::optional<Mishap> mishap() = 0;
  // The end of what its kernel and its own process have said.
  virtual std::string console() = 0;
  [[nodiscard]] virtual std::optional<TransferCounts> transferred() const { return std::nullopt; }
};

struct StartedGuest {
  Remains remains;
  Fd channel;
  bool passes_descriptors = false;           // the channel is a local socket
  Process process;                           // ending it ends everything in the sandbox
  Fd root;                                   // its files, where /proc will not show them later
  std::string view = "/";                    // where `process` has the plan's tree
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

// How a slow start keeps the user informed.
struct Herald {
  Announce announce;
  std::function<void(const char* label, uint64_t done, uint64_t total)> progress;  // may be empty
};

struct Tidied {
  size_t machines = 0;
  std::vector<std::string> failures;
};

// The first process calls this before all else, to put itself under the limits.
using Enrol = std::function<void()>;

class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual Guarantees guarantees() const = 0;

  // The one that does its work, where the user's setup of its engine decides that.
  [[nodiscard]] virtual const Backend& variant(const Place& /*place*/) const { return *this; }

  // Why it cannot run here, and what to do. Without `by_trying`, only as far as a glance tells.
  [[nodiscard]] virtual std::optional<std::string> obstacle(const Place& place,
                                                            bool by_trying) const = 0;

  // Adds what only it knows, from a glance at the host. Throws on a bad option of its own.
  virtual void complete(Plan& /*plan*/) const {}

  // The slow work of a first use, for a plan whose machine is not prepared. Plan again after it.
  virtual void prepare(const Plan& /*plan*/, const Announce& /*announce*/) const {}

  [[nodiscard]] virtual StartedGuest start(const Plan& plan, const Enrol& enrol,
                                           const Herald& herald) const = 0;

  // For `gc`: removes what it keeps in its engine between runs.
  virtual void tidy(const Place& /*place*/) const {}
  // For `gc` too: removes the machines of runs that were killed.
  [[nodiscard]] virtual Tidied sweep(const Place& /*place*/) const { return {}; }
};

}  // namespace cordon
