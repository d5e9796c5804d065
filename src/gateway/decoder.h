// Undoes a reply's Content-Encoding a piece at a time, so that a body of any size takes little
// memory.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace cordon::gateway {

class ContentDecoder {
 public:
  static constexpr size_t kMaxPiece = 64 << 10;

  // Knows gzip, deflate, br and zstd, and returns null for any other encoding.
  static std::unique_ptr<ContentDecoder> make(std::string_view encoding);

  ContentDecoder() = default;
  ContentDecoder(const ContentDecoder&) = delete;
  ContentDecoder& operator=(const ContentDecoder&) = delete;
  virtual ~ContentDecoder() = default;

  // Consumes from the front of `input`. An empty result means that it needs more. Throws on bad
  // data.
  std::string decode(std::string_view& input);
  // Whether the input so far ends where the format allows it to.
  [[nodiscard]] bool is_complete() const { return is_complete_; }

 protected:
  // Fills the start of `out`, sets `is_complete_`, and returns how many bytes it has written.
  virtual size_t step(std::string_view& input, std::string& out) = 0;

  bool is_complete_ = true;
};

}  // namespace cordon::gateway
