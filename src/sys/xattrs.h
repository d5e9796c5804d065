// Extended attributes.
#pragma once

#include "base/json.h"
#include "sys/fd.h"

namespace cordon {
inline namespace sys {

// The names and values that the caller may read of an open file, whatever its mode.
TextPairs read_xattrs(FdRef file);

}  // namespace sys
}  // namespace cordon
