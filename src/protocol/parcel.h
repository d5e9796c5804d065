// A file or a tree as a stream of bytes, to cross a sandbox's edge. Neither end follows a link.
#pragma once

#include <functional>
#include <string>

#include "sys/fd.h"

namespace cordon {

inline constexpr std::string_view kParcelCutShort = "the copy was cut short";

// Returns how many it left out: sockets, FIFOs and devices, and what `is_left_out` picks.
size_t pack_parcel(const std::string& path, FdRef output,
                   bool (*is_left_out)(FdRef file) = nullptr);

// Gets the path of each file or link before it is written, and may throw.
using ParcelCheck = std::function<void(const std::string& path)>;

// As cp does: into `destination` under `name` if that is a folder, and else as `destination`
// itself. The stream may be hostile. It writes nothing outside that place, and gives no set-id bit.
void unpack_parcel(FdRef input, const std::string& destination, const std::string& name,
                   const ParcelCheck& check_path = nullptr);

}  // namespace cordon
