// Monitors a running VM for a kernel panic, a hang or an OOM kill.
#pragma once

#include "backend/vm/qemu.h"

namespace cordon::backend::vm {

std::shared_ptr<confine::Monitor> make_vm_monitor(Qemu qemu, uint64_t memory,
                                                  bool is_memory_asked_for);

}  // namespace cordon::backend::vm
