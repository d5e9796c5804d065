// The interface between cordon-image and its parent.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>

namespace cordon::image {

// The arguments are one of:
//   import STATE DRAFT TAG LIMIT HOW   unpacks an image's layers into the draft's "layers", and
//                                      writes its ImageRecord beside them; with the HOW "reuse",
//                                      only those that the store lacks
//   unpack LAYER LIMIT                 unpacks a tar archive into a layer's empty directory, which
//                                      stays empty for any other file
//   export STATE ID NAME               writes a stored image as an archive
inline constexpr int kImageArchiveFd = 3;  // the source or the destination
inline constexpr int kImageProgressFd = 4;

struct ImageProgress {
  uint64_t done = 0;  // bytes
  uint64_t total = 0;
  std::string error;
  static auto fields(auto& self) { return std::tie(self.done, self.total, self.error); }
};

}  // namespace cordon::image
