// To rename a lower directory on an overlay, the guest first moves its contents into a spare
// sibling directory. If the sandbox is killed part-way, the contents are split between the two.
#pragma once

#include "workspace/scan.h"

namespace cordon::workspace {

bool is_spare_directory(std::string_view path);

// Moves the contents of each spare directory in an overlay's upper layer back to the original.
void recover_spare_directories(FdRef upper, const PathSet& spares);

}  // namespace cordon::workspace
