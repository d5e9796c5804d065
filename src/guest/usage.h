// The resource usage of the sandbox's processes, read from the sandbox's own /proc.
#pragma once

#include "protocol/messages.h"

namespace cordon::guest {

message::Measured measure_usage(const std::string& directory);

// Has `add_usage` include the kernel's count of OOM kills, which in a VM is the sandbox's own.
void report_oom_kills();

// Adds the usage of all reaped children (RUSAGE_CHILDREN) to `report`.
void add_usage(message::Exited& report);

}  // namespace cordon::guest
