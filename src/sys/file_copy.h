// Copies a file's content, with a reflink where the file system has them, and with its holes.
#pragma once

#include <string_view>

#include "sys/fd.h"

namespace cordon {
inline namespace sys {

// Returns false if the two files cannot share their blocks.
bool try_reflink(FdRef from, FdRef to);
void copy_bytes(FdRef from, FdRef to, std::string_view subject);

}  // namespace sys
}  // namespace cordon
