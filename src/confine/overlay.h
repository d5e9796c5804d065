// The overlay that stages a tree.
#pragma once

#include <string>
#include <vector>

#include "sys/files.h"

namespace cordon {

// A layer of whiteouts, so that `hidden` paths of `lower` are simply not there. Unlike a mount over
// a file, this lets its folder be renamed or removed, and outlasts a save on the host.
Fd make_hiding_layer(FdRef lower, const std::vector<std::string>& hidden, Owner workload);

// `storage` holds the folders "upper" and "work". `hiding` may be empty.
Fd make_overlay(FdRef lower, const Fd& hiding, const std::string& storage);

// Shows `lower` as it is. The kernel wants a second layer.
Fd make_read_only_overlay(FdRef lower, FdRef empty_folder);

}  // namespace cordon
