#include "base/framing.h"

namespace cordon {
inline namespace base {
namespace {

constexpr size_t kFrameHeaderSize = sizeof(uint32_t);

size_t body_size(std::string_view header, size_t max_size, std::string_view subject) {
  const size_t size = Decoder(header, subject).take<uint32_t>();
  if (size > max_size) fail("{} is malformed: it is too long", subject);
  return size;
}

}  // namespace

std::string frame_bytes(std::string_view body) {
  return encoded(static_cast<uint32_t>(body.size())).append(body);
}

std::optional<std::string_view> take_frame(std::string_view& bytes, size_t max_size,
                                           std::string_view subject) {
  if (bytes.size() < kFrameHeaderSize) return std::nullopt;
  const size_t size = body_size(bytes, max_size, subject);
  if (bytes.size() - kFrameHeaderSize < size) return std::nullopt;
  const std::string_view body = bytes.substr(kFrameHeaderSize, size);
  bytes.remove_prefix(kFrameHeaderSize + size);
  return body;
}

std::string read_frame(const std::function<std::string(size_t size)>& read_exactly, size_t max_size,
                       std::string_view subject) {
  return read_exactly(body_size(read_exactly(kFrameHeaderSize), max_size, subject));
}

}  // namespace base
}  // namespace cordon
