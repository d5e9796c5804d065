// One direction of a relay between blocking descriptors.
#pragma once

#include <unistd.h>

#include <array>

#include "base/error.h"
#include "sys/fd.h"

namespace cordon {
inline namespace sys {

// Returns when `source` ends, or when either fails.
inline void copy_until_closed(FdRef source, FdRef target) noexcept {
  std::array<char, 64 << 10> buffer{};
  for (;;) {
    const ssize_t count = retry([&] { return read(source.get(), buffer.data(), buffer.size()); });
    if (count <= 0) return;
    for (ssize_t done = 0; done < count;) {
      const ssize_t written =
          retry([&] { return write(target.get(), &buffer[done], count - done); });
      if (written < 0) return;
      done += written;
    }
  }
}

}  // namespace sys
}  // namespace cordon
