#include "channel/frame.h"

#include "sys/codec.h"
#include "sys/error.h"

namespace cordon {
namespace {

template <size_t index = 0>
Message decode(size_t number, Decoder& decoder) {
  if constexpr (index == std::variant_size_v<Message>) {
    decoder.reject();
  } else {
    if (number != index) return decode<index + 1>(number, decoder);
    return decoder.take<std::variant_alternative_t<index, Message>>();
  }
}

}  // namespace

void append_frame(std::string& bytes, const Message& message) {
  const size_t start = bytes.size();
  encode(bytes, uint32_t{0});
  encode(bytes, static_cast<uint8_t>(message.index()));
  std::visit([&](const auto& body) { encode(bytes, body); }, message);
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

  Decoder decoder(bytes.substr(sizeof(uint32_t), length), kSubject);
  const auto number = decoder.take<uint8_t>();
  Message message = decode(number, decoder);
  decoder.expect_end();
  bytes.remove_prefix(sizeof(uint32_t) + length);
  return message;
}

}  // namespace cordon
