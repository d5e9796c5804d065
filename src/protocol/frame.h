// Messages as bytes. A frame is a 32-bit length, then a byte for the message's number, then its
// fields: little-endian numbers, and strings and lists after a 32-bit count.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "protocol/messages.h"

namespace cordon {

// Large enough for the longest argv and environment that Linux accepts.
inline constexpr size_t kMaxFrameSize = 8 << 20;
// The largest frame that the supervisor accepts from a guest.
inline constexpr size_t kMaxGuestFrameSize = 128 << 10;

void append_frame(std::string& bytes, const Message& message);

// Removes one frame from the front of `bytes`. Returns nullopt if the frame is still incomplete.
// Throws if it is malformed or longer than `largest`.
std::optional<Message> take_frame(std::string_view& bytes, size_t largest);

}  // namespace cordon
