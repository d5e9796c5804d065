#include "protocol/frame.h"

#include "base/codec.h"
#include "base/error.h"

namespace cordon {

void append_frame(std::string& bytes, const Message& message) {
  const size_t start = bytes.size();
  encode(bytes, uint32_t{0});
  encode(bytes, message);
  std::string length;
  encode(length, static_cast<uint32_t>(bytes.size() - start - sizeof(uint32_t)));
  bytes.replace(start, length.size(), length);
}

std::optional<Message> take_frame(std::string_view& bytes, size_t largest) {
  constexpr std::string_view kSubject = "a message on the sandbox's channel";
  if (bytes.size() < sizeof(uint32_t)) return std::nullopt;
  const size_t length = Decoder(bytes, kSubject).take<uint32_t>();
  if (length > largest) fail("{} is too long", kSubject);
  if (bytes.size() - sizeof(uint32_t) < length) return std::nullopt;

  auto message = decoded<Message>(bytes.substr(sizeof(uint32_t), length), kSubject);
  bytes.remove_prefix(sizeof(uint32_t) + length);
  return message;
}

}  // namespace cordon
