// What the sandbox's processes use, as its own /proc has it.
#pragma once

#include "protocol/messages.h"

namespace cordon {

message::Measured measure_usage();

// Of the processes that have ended.
void add_usage(message::Exited& report);

}  // namespace cordon
