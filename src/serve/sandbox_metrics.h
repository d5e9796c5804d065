// E2B's metrics of a sandbox: /sandboxes/ID/metrics and /sandboxes/metrics.
#pragma once

#include "serve/fleet.h"

namespace cordon::serve {

// The sandbox's limits, or the host's figures where it has none.
uint64_t processors_of(const InstanceRecord& record);
uint64_t memory_of(const InstanceRecord& record);

// Replies with the samples between the request's `start` and `end`. While the sandbox runs, the
// last one is taken now.
void send_metrics(Exchange& exchange, Fleet& fleet, Instance& instance);

// Replies with a current sample for each of the caller's running sandboxes in `sandbox_ids`.
void send_latest_metrics(Exchange& exchange, Fleet& fleet, const Caller& caller);

}  // namespace cordon::serve
