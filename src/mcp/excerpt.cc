#include "mcp/excerpt.h"

#include <algorithm>

#include "base/error.h"

namespace cordon::mcp {
namespace {

bool is_continuation_byte(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80; }

}  // namespace

void Excerpt::add(std::string_view bytes) {
  size_ += bytes.size();
  const size_t room = std::min(kHalf - head_.size(), bytes.size());
  head_ += bytes.substr(0, room);
  tail_ += bytes.substr(room);
  if (tail_.size() > kHalf) tail_.erase(0, tail_.size() - kHalf);
}

std::string Excerpt::text() const {
  if (!is_cut()) return head_ + tail_;
  constexpr size_t kMaxCharacterBytes = 4;
  std::string_view head = head_;
  std::string_view tail = tail_;
  while (head.size() > kHalf - kMaxCharacterBytes && is_continuation_byte(head.back()))
    head.remove_suffix(1);
  if (static_cast<unsigned char>(head.back()) >= 0xc0) head.remove_suffix(1);
  while (tail.size() > kHalf - kMaxCharacterBytes && is_continuation_byte(tail.front()))
    tail.remove_prefix(1);
  return fmt::format("{}\n[... {} bytes left out ...]\n{}", head, size_ - head.size() - tail.size(),
                     tail);
}

}  // namespace cordon::mcp
