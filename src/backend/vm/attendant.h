// Tells a machine that works from one that has panicked, hangs or is out of memory.
#pragma once

#include "backend/vm/qemu.h"

namespace cordon::vm {

std::shared_ptr<Attendant> attend_to(Qemu qemu, uint64_t memory, bool is_memory_asked_for);

}  // namespace cordon::vm
