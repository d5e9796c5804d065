// A file or a tree as a byte stream, for copying into or out of a sandbox. Neither end follows
// symlinks.
#pragma once

#include <functional>
#include <string>

#include "sys/fd.h"

namespace cordon::protocol {

inline constexpr std::string_view kArchiveCutShort = "the copy was cut short";

// Returns the number of entries skipped: sockets, FIFOs, devices, and whatever `is_left_out`
// selects.
size_t pack_archive_stream(const std::string& path, FdRef output,
                           bool (*is_left_out)(FdRef file) = nullptr);

// Called with the path of each file or symlink before it is written. It may throw.
using ArchivePathCheck = std::function<void(const std::string& path)>;

// Unpacks as cp would: as `name` inside `destination` if that is a directory, and otherwise as
// `destination` itself. The stream may be hostile: nothing is written outside the destination, and
// no setuid or setgid bit is set.
void unpack_archive_stream(FdRef input, const std::string& destination, const std::string& name,
                           const ArchivePathCheck& check_path = nullptr);

}  // namespace cordon::protocol
