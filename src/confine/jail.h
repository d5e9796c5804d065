// Starts the guest as the first process of new namespaces, with every guard in place.
#pragma once

#include <functional>

#include "plan/plan.h"
#include "sys/error.h"
#include "sys/process.h"

namespace cordon {

// The kernel will not give this caller namespaces, or the rights in them. The errno tells why.
class NamespacesRefused : public Error {
 public:
  NamespacesRefused(const Error& cause, bool made) : Error(cause), were_made(made) {}

  bool were_made;  // and it was their first use that failed
};

// The process calls `enrol` before all else.
Process start_in_jail(const Plan& plan, FdRef channel, const std::function<void()>& enrol);

}  // namespace cordon
