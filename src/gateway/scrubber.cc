#include "gateway/scrubber.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace cordon::gateway {
namespace {

// Matches are found in the original, so that one secret cannot cover up part of another.
void mask(const std::vector<Needle>& needles, std::string_view original, std::string& copy) {
  for (const Needle& needle : needles) {
    for (size_t at = 0; (at = original.find(needle.text, at)) != std::string_view::npos; ++at)
      copy.replace(at, needle.mask.size(), needle.mask);
  }
}

bool is_key_character(unsigned char byte) {
  return std::isalnum(byte) != 0 ||
         std::string_view("+/=_.~%\\-").find(static_cast<char>(byte)) != std::string_view::npos;
}

// Returns how many trailing bytes to hold back. This must not depend on how well they match a
// secret: a workload that can make a server echo its input would see what is held back, and could
// guess the secret one byte at a time.
size_t holdback_size(const std::vector<Needle>& needles, std::string_view text) {
  size_t longest = 0;
  bool has_only_key_characters = true;
  for (const Needle& needle : needles) {
    longest = std::max(longest, needle.text.size() - 1);
    has_only_key_characters =
        has_only_key_characters && std::ranges::all_of(needle.text, is_key_character);
  }
  size_t size = 0;
  for (; size < std::min(longest, text.size()); ++size) {
    const auto byte = static_cast<unsigned char>(text[text.size() - size - 1]);
    if (has_only_key_characters ? !is_key_character(byte) : byte < ' ') break;
  }
  return size;
}

}  // namespace

Needle make_needle(std::string text, std::string_view placeholder) {
  std::string mask(placeholder);
  mask.resize(text.size(), '-');
  if (mask == text) mask.assign(text.size(), '*');
  return {std::move(text), std::move(mask)};
}

std::string Scrubber::feed(std::string_view bytes) {
  held_ += bytes;
  std::string out = std::exchange(held_scrubbed_, {}).append(bytes);
  mask(needles_, held_, out);
  const size_t settled = held_.size() - holdback_size(needles_, held_);
  held_ = held_.substr(settled);
  held_scrubbed_ = out.substr(settled);
  out.resize(settled);
  return out;
}

std::string Scrubber::finish() {
  held_.clear();
  return std::exchange(held_scrubbed_, {});
}

std::string Scrubber::whole(std::string_view text) const {
  std::string copy(text);
  mask(needles_, text, copy);
  return copy;
}

std::string FrameScrubber::feed(std::string_view bytes) {
  constexpr size_t kMaxWaiting = 1 << 16;
  std::string out;
  while (!bytes.empty() && (left_ > 0 || take_header(bytes))) {
    const std::string_view piece = bytes.substr(0, left_);
    bytes.remove_prefix(piece.size());
    left_ -= piece.size();
    taken_ += piece.size();
    emit(payload_.feed(piece), out);
    if (left_ == 0 && std::exchange(is_last_, false)) emit(payload_.finish(), out);
    if (waiting_.size() > kMaxWaiting) fail("a WebSocket message has too many empty frames");
  }
  return out;
}

bool FrameScrubber::take_header(std::string_view& bytes) {
  const auto fill = [&](size_t size) {
    const size_t count = std::min(bytes.size(), size - std::min(size, header_.size()));
    header_ += bytes.substr(0, count);
    bytes.remove_prefix(count);
    return header_.size() >= size;
  };
  if (!fill(2)) return false;
  const auto first = static_cast<uint8_t>(header_[0]);
  const auto length = static_cast<uint8_t>(header_[1]);
  const bool is_control = (first & 0x08) != 0;
  if ((first & 0x70) != 0 || length > (is_control ? 125 : 127))
    fail("a WebSocket frame cannot be checked for secrets");
  const size_t extra = length < 126 ? 0 : (length == 126 ? 2 : 8);
  if (!fill(2 + (is_control ? length : extra))) return false;
  if (is_control) {
    header_ = header_.substr(0, 2) + payload_.whole(header_.substr(2));
  } else {
    is_last_ = (first & 0x80) != 0;
    left_ = extra == 0 ? length : big_endian(header_.substr(2));
  }
  waiting_.emplace_back(taken_, std::exchange(header_, {}));
  return true;
}

void FrameScrubber::emit(std::string_view payload, std::string& out) {
  for (; !waiting_.empty() && waiting_.front().first - emitted_ <= payload.size();
       waiting_.pop_front()) {
    const size_t before = waiting_.front().first - emitted_;
    out.append(payload.substr(0, before)).append(waiting_.front().second);
    payload.remove_prefix(before);
    emitted_ += before;
  }
  out += payload;
  emitted_ += payload.size();
}

}  // namespace cordon::gateway
