// Length-prefixed frames, the one way in which Cordon's processes delimit records on a byte stream.
// A frame is a 32-bit little-endian length, and then that many bytes.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/codec.h"

namespace cordon {
inline namespace base {

// Appends one frame that holds the encoded `values`.
void append_frame(std::string& bytes, const auto&... values) {
  const size_t start = bytes.size();
  encode(bytes, uint32_t{0});
  (encode(bytes, values), ...);
  const auto size = static_cast<uint32_t>(bytes.size() - start - sizeof(uint32_t));
  bytes.replace(start, sizeof size, encoded(size));
}

// One frame that holds the encoded `value`.
std::string frame_of(const auto& value) {
  std::string bytes;
  append_frame(bytes, value);
  return bytes;
}

// One frame that holds `body` as it is.
std::string frame_bytes(std::string_view body);

// Removes one frame from the front of `bytes`, and returns its body. Returns nullopt while the
// frame is incomplete. Throws as soon as the length is known to exceed `max_size`.
std::optional<std::string_view> take_frame(std::string_view& bytes, size_t max_size,
                                           std::string_view subject);

// Returns the body of the next frame of a blocking source, and reads no further. `read_exactly`
// must throw if the source ends early.
std::string read_frame(const std::function<std::string(size_t size)>& read_exactly, size_t max_size,
                       std::string_view subject);

}  // namespace base
}  // namespace cordon
