// The overlays of a jail.
#pragma once

#include <string>
#include <vector>

#include "sys/files.h"

namespace cordon::confine {

// `storage` holds the directory `upper_name`, and "work". The first lower layer is the topmost.
Fd make_overlay(const std::vector<FdRef>& lower, const std::string& storage,
                const char* upper_name);

// As make_overlay, with "upper", for up to 500 lower layers. It attaches the overlay at `name` in
// the directory, and changes the current directory.
Fd mount_deep_overlay(const std::vector<Fd>& lower, const std::string& storage, FdRef directory,
                      const std::string& name);

// As make_overlay, but of the last lower layer, only the files beneath `readable` can be read. The
// root of an overlay is always merged, so the host's new files show there by name.
Fd make_guarded_overlay(const std::vector<FdRef>& lower, const std::string& storage,
                        const char* upper_name, const std::vector<std::string>& readable);

// Shows `lower` unchanged. Without an upper layer, overlayfs requires two lower ones.
Fd make_read_only_overlay(FdRef lower, FdRef empty_directory);

}  // namespace cordon::confine
