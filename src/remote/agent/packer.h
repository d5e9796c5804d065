// The far side of the lane for files. It works in a process of its own, as it blocks.
#pragma once

#include "remote/agent/site.h"

namespace cordon::far {

struct Packer {
  Process process;
  Fd lane;
  // A packet with kDelivered once the files are in place, and one with the reason if it fails.
  Fd news;
};

inline constexpr std::string_view kDelivered = "+";

Packer start_packer(const Site& site);

}  // namespace cordon::far
