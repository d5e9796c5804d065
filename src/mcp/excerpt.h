// The start and the end of output of any length.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace cordon {

class Excerpt {
 public:
  static constexpr size_t kHalf = 8 << 10;

  void add(std::string_view bytes);
  [[nodiscard]] uint64_t size() const { return size_; }
  [[nodiscard]] bool is_cut() const { return size_ > 2 * kHalf; }
  // With a line that says how much is left out. No character is split.
  [[nodiscard]] std::string text() const;

 private:
  std::string head_;
  std::string tail_;
  uint64_t size_ = 0;
};

}  // namespace cordon
