// The virtio-serial ports, from inside the VM.
#pragma once

#include "sys/fd.h"

namespace cordon::backend::vm {

Fd open_port(int number);

}  // namespace cordon::backend::vm
