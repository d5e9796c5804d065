// What a sandbox costs on this host, measured with the probe in a decoy workspace.
#pragma once

#include <cstdint>

#include "policy/policy.h"
#include "sys/signals.h"

namespace cordon::verify {

struct StartCost {
  double seconds = 0;  // the median duration of several runs that do nothing
  uint64_t bytes = 0;  // anonymous and shared memory of all the processes of an idle run
};

// Throws if a run fails, or one of `interrupts` comes.
StartCost measure_start(const policy::Policy& policy, const SignalQueue& interrupts);

}  // namespace cordon::verify
