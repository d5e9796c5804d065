// What a program needs of the host to use its GPUs.
#pragma once

#include <string>
#include <vector>

#include "sys/resolve.h"

namespace cordon::plan {

inline constexpr const char* kGpuDirectory = "/run/cordon/gpu";

struct GpuFacts {
  std::vector<ResolvedPath> devices;
  std::vector<ResolvedPath> descriptions;  // in /sys, where driver libraries look devices up

  // NVIDIA's libraries and tools must match the kernel driver's version, so an image cannot bring
  // its own. Each is listed under the name that programs ask for.
  struct Part {
    std::string name;  // "lib/NAME" or "bin/NAME"
    ResolvedPath file;
  };
  std::vector<Part> driver_parts;
};

// Throws if there is no GPU.
GpuFacts gather_gpu_facts();

}  // namespace cordon::plan
