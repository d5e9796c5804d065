// The overlay that stages a tree.
#pragma once

#include <string>
#include <vector>

#include "sys/files.h"

namespace cordon::confine {

// A layer of whiteouts that removes the `hidden` paths of `lower`. Unlike a mount over a file, a
// whiteout lets its directory be renamed or removed, and survives the host replacing the file.
Fd make_hiding_layer(FdRef lower, const std::vector<std::string>& hidden, Owner workload);

// `storage` holds the directories "upper" and "work". `hiding` may be empty.
Fd make_overlay(FdRef lower, const Fd& hiding, const std::string& storage);

// Shows `lower` unchanged. Without an upper layer, overlayfs requires two lower ones.
Fd make_read_only_overlay(FdRef lower, FdRef empty_directory);

}  // namespace cordon::confine
