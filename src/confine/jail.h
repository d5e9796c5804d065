// Turns the first process of new mount and process namespaces into the confined guest.
#pragma once

#include <cstdint>

#include "plan/plan.h"
#include "sys/error.h"
#include "sys/fd.h"

namespace cordon {

// The kernel will not give this caller namespaces, or the rights in them. The errno tells why.
class NamespacesRefused : public Error {
 public:
  using Error::Error;
};

// The CLONE_ flags that the process must have been made with.
uint64_t jail_clone_flags(const Plan& plan);

// Returns only by throwing. `report` survives until the guest runs, though maybe under a new
// number.
[[noreturn]] void become_guest(const Plan& plan, Fd channel, Fd& report);

}  // namespace cordon
