// Finds the VM's kernel: the one in the `kernel` option, else the host's, else the distribution's.
#pragma once

#include "backend/backend.h"
#include "backend/vm/cache.h"

namespace cordon::backend::vm {

inline constexpr const char* kKernelPrefix = "kernel-";

// `chosen` is an image, a Debian package or a directory with boot/ and lib/modules/, or it is
// empty.
std::string kernel_entry_name(const std::string& chosen);
void fill_kernel_entry(const std::string& chosen, const std::string& draft, const plan::Plan& plan,
                       const Announce& announce);

// Call after a failed boot, so that the next run looks for the modules again.
void discard_if_without_modules(const Cache::Entry& kernel);

// Runs cordon-vm-pack.
void pack(std::vector<std::string> arguments);

}  // namespace cordon::backend::vm
