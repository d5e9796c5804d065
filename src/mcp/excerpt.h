// Keeps the first and last 8 KiB of output of any length.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace cordon::mcp {

class Excerpt {
 public:
  static constexpr size_t kHalf = 8 << 10;

  void add(std::string_view bytes);
  [[nodiscard]] uint64_t size() const { return size_; }
  [[nodiscard]] bool is_cut() const { return size_ > 2 * kHalf; }
  // The kept output, with a line that says how many bytes were omitted. No UTF-8 character is
  // split.
  [[nodiscard]] std::string text() const;

 private:
  std::string head_;
  std::string tail_;
  uint64_t size_ = 0;
};

}  // namespace cordon::mcp
