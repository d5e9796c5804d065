// A backend does one thing: it starts the guest inside its isolation, and hands back a byte stream.
#pragma once

#include <functional>

#include "plan/plan.h"
#include "sys/error.h"
#include "sys/process.h"

namespace cordon {

struct StartedGuest {
  Fd channel;
  bool passes_descriptors = false;  // the channel is a local socket
  Process process;                  // ending it ends everything in the sandbox
};

// An outer sandbox has a seccomp listener, and the kernel allows no second one.
class ListenerRefused : public Error {
 public:
  using Error::Error;
};

class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual Guarantees guarantees() const = 0;

  // The first process calls `enrol` before all else, to put itself under the limits.
  [[nodiscard]] virtual StartedGuest start(const Plan& plan,
                                           const std::function<void()>& enrol) const = 0;
};

}  // namespace cordon
