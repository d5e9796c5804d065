// One run of the probe, by a child process that plays a careless caller: it has decoy variables, a
// spare descriptor, and a decoy file or terminal as its input.
#pragma once

#include <map>
#include <string>

#include "base/error.h"
#include "sys/signals.h"
#include "verify/checks.h"

namespace cordon::verify {

class Interrupted : public Error {
 public:
  Interrupted() : Error("verify was interrupted") {}
};

struct ProbeAnswer {
  bool worked = false;
  std::string detail;
};

struct ProbeRun {
  std::map<std::string, ProbeAnswer> answers;  // by id
  protocol::TerminationReason ending = protocol::TerminationReason::error;
};

// Runs the probe in a sandbox under `policy`, or unconfined if that is null, and serves the decoys
// meanwhile. Throws if the probe cannot be started, or one of `interrupts` arrives.
ProbeRun run_probe(const Trials& trials, Decoys& decoys, const policy::Policy* policy,
                   const SignalQueue& interrupts);

}  // namespace cordon::verify
