#include "gateway/scrubber.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "gateway/decoder.h"

namespace cordon::gateway {
namespace {

constexpr size_t kMaxGrpcMessage = 64 << 20;
constexpr size_t kGroupBytes = 4;
constexpr int kGroupHashBits = 18;

size_t hash_group(const char* bytes) {
  uint32_t group = 0;
  memcpy(&group, bytes, kGroupBytes);
  return (group * 0x9e3779b1U) >> (32 - kGroupHashBits);
}

bool is_key_character(unsigned char byte) {
  return std::isalnum(byte) != 0 ||
         std::string_view("+/=_.~%\\-").find(static_cast<char>(byte)) != std::string_view::npos;
}

}  // namespace

NeedleSet::NeedleSet(std::vector<Needle> needles) : needles_(std::move(needles)) {
  // A longer match overwrites the parts of it that matched before.
  std::ranges::stable_sort(needles_, {}, [](const Needle& needle) { return needle.text.size(); });
  if (needles_.empty()) return;
  longest_ = needles_.back().text.size();
  groups_.resize(size_t{1} << kGroupHashBits);
  for (const Needle& needle : needles_) {
    has_only_key_characters_ &= std::ranges::all_of(needle.text, is_key_character);
    for (size_t at = 0; at + kGroupBytes <= needle.text.size(); ++at)
      groups_[hash_group(&needle.text[at])] = true;
  }
}

// Matches are found in the original, so that one secret cannot cover up part of another.
void NeedleSet::mask(std::string_view original, char* copy) const {
  const auto mask_within = [&](size_t start, size_t end) {
    const std::string_view part = original.substr(start, end - start);
    for (const Needle& needle : needles_) {
      for (size_t at = 0; (at = part.find(needle.text, at)) != std::string_view::npos; ++at)
        needle.mask.copy(copy + start + at, needle.mask.size());
    }
  };
  if (needles_.empty()) return;
  const size_t shortest = needles_.front().text.size();
  if (shortest < kGroupBytes) return mask_within(0, original.size());
  size_t start = 0;
  size_t end = 0;
  for (size_t at = 0; at + kGroupBytes <= original.size(); at += shortest - kGroupBytes + 1) {
    if (!groups_[hash_group(&original[at])]) continue;
    const size_t from = at - std::min(at, longest_);
    if (from > end) {
      mask_within(start, end);
      start = from;
    }
    end = at + longest_;
  }
  mask_within(start, end);
}

// This must not depend on how well the bytes match a secret: a workload that can make a server echo
// its input would see what is held back, and could guess the secret one byte at a time.
size_t NeedleSet::holdback_size(std::string_view text) const {
  size_t size = 0;
  for (; size + 1 < longest_ && size < text.size(); ++size) {
    const auto byte = static_cast<unsigned char>(text[text.size() - size - 1]);
    if (has_only_key_characters_ ? !is_key_character(byte) : byte < ' ') break;
  }
  return size;
}

Needle make_needle(std::string text, std::string_view placeholder) {
  std::string mask(placeholder);
  mask.resize(text.size(), '-');
  if (mask == text) mask.assign(text.size(), '*');
  return {std::move(text), std::move(mask), std::string(placeholder)};
}

std::string Scrubber::feed(std::string_view bytes) {
  std::string out = std::exchange(held_scrubbed_, {}).append(bytes);
  const std::string joined = held_.empty() ? "" : std::exchange(held_, {}).append(bytes);
  const std::string_view original = joined.empty() ? bytes : joined;
  needles_.mask(original, out.data());
  const size_t settled = original.size() - needles_.holdback_size(original);
  held_ = original.substr(settled);
  held_scrubbed_ = out.substr(settled);
  out.resize(settled);
  return out;
}

// A gRPC message starts with a flag and the length of the rest, and an AWS event with its whole
// length.
std::string MessageScrubber::feed(std::string_view bytes) {
  const size_t prefix_size = framing_ == Framing::grpc ? 5 : 4;
  std::string out;
  while (!bytes.empty()) {
    const bool is_in_prefix = prefix_.size() < prefix_size;
    const std::string_view piece =
        bytes.substr(0, is_in_prefix ? prefix_size - prefix_.size() : left_);
    bytes.remove_prefix(piece.size());
    if (is_in_prefix) prefix_ += piece;
    if (!is_compressed()) {
      out += whole_.feed(piece);
    } else if (!is_in_prefix) {
      compressed_ += piece;
    }
    if (!is_in_prefix) {
      left_ -= piece.size();
    } else if (prefix_.size() == prefix_size) {
      left_ = big_endian(prefix_.substr(prefix_size - 4));
      if (framing_ == Framing::aws_events) left_ -= std::min<uint64_t>(left_, prefix_size);
      if (is_compressed() && left_ > kMaxGrpcMessage)
        fail("a compressed gRPC message is larger than 64 MiB");
    }
    if (prefix_.size() < prefix_size || left_ > 0) continue;
    if (is_compressed()) add_uncompressed(out);
    out += whole_.finish();
    prefix_.clear();
  }
  return out;
}

// Some servers compress whatever the client has said that it accepts.
void MessageScrubber::add_uncompressed(std::string& out) {
  const std::unique_ptr<ContentDecoder> decoder = ContentDecoder::make(encoding_);
  if (!decoder) fail("a message is compressed in a way that cannot be checked for secrets");
  const std::string compressed = std::exchange(compressed_, {});
  std::string_view rest = compressed;
  std::string message;
  for (std::string piece; !(piece = decoder->decode(rest)).empty();) {
    if (out.size() + message.append(piece).size() > kMaxGrpcMessage)
      fail("a compressed gRPC message is larger than 64 MiB");
  }
  if (!decoder->is_complete()) fail("a compressed gRPC message is cut short");
  out += static_cast<char>(prefix_[0] & ~1);
  for (int shift = 24; shift >= 0; shift -= 8) out += static_cast<char>(message.size() >> shift);
  out += whole_.whole(message);
}

std::string Scrubber::finish() {
  held_.clear();
  return std::exchange(held_scrubbed_, {});
}

std::string Scrubber::whole(std::string_view text) const {
  std::string copy(text);
  needles_.mask(text, copy.data());
  return copy;
}

std::string Scrubber::whole_url(std::string_view url) const {
  const std::string masked = whole(url);
  std::string scrubbed;
  for (size_t at = 0; at < url.size();) {
    const auto& all = needles_.all();
    const auto longest = std::find_if(all.rbegin(), all.rend(), [&](const Needle& needle) {
      return !needle.placeholder.empty() && url.substr(at).starts_with(needle.text);
    });
    scrubbed += longest != all.rend() ? longest->placeholder : masked.substr(at, 1);
    at += longest != all.rend() ? longest->text.size() : 1;
  }
  return scrubbed;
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
