// A sandbox's changes to an image: an overlay's upper layer or, for an engine, a whole copy.
#pragma once

#include <string>

#include "sys/files.h"

namespace cordon::workspace {

// A file in a layer's directory. It lists the owners that the layer's files have during a run with
// subordinate ids.
inline constexpr const char* kOwnersFile = "owners";
// Another, which lists the mount points and links that Cordon has made in the layer.
inline constexpr const char* kPlacedFile = "placed";
// Beside a whole copy. It is made last, so an interrupted copy is redone.
inline constexpr const char* kCopiedMark = "baseline";

// Makes the directory "upper" in `storage`, for an overlay on the directory `lower`.
void prepare_upper_layer(const std::string& storage, const std::string& lower, Owner owner);

// Copies the layer `name`, except for the parts that `to` has already.
// Files that have not changed since the clone in `earlier` are linked from there, so neither of the
// two may ever be written.
void clone_image_layer(FdRef from, const std::string& name, FdRef to, FdRef earlier = -1);

}  // namespace cordon::workspace
