// The remote end of the file transfer. It runs in its own process, as it blocks.
#pragma once

#include "remote/agent/site.h"

namespace cordon::far {

struct Packer {
  Process process;
  Fd lane;
  // Receives kDelivered once the files are in place, and an error message if the transfer fails.
  Fd news;
};

inline constexpr std::string_view kDelivered = "+";

Packer start_packer(const Site& site);

}  // namespace cordon::far
