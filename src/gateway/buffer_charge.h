// Bounds the bodies that the gateway holds, since its memory counts towards no sandbox's limit.
#pragma once

#include <cstddef>
#include <utility>

#include "gateway/http_message.h"

namespace cordon::gateway {

// One holder's share of a budget for the whole process.
class BufferCharge {
 public:
  static constexpr size_t kBudget = size_t{512} << 20;

  BufferCharge() = default;
  BufferCharge(BufferCharge&& other) noexcept : bytes_(std::exchange(other.bytes_, 0)) {}
  BufferCharge& operator=(const BufferCharge&) = delete;
  ~BufferCharge() { total() -= bytes_; }

  [[nodiscard]] size_t size() const { return bytes_; }
  // Throws if that is more than before, and exceeds the budget.
  void set(size_t bytes) {
    if (bytes > bytes_ && total() - bytes_ + bytes > kBudget)
      throw BadMessage("the gateway holds 512 MiB of other bodies already", 503);
    total() += bytes - bytes_;
    bytes_ = bytes;
  }

 private:
  static size_t& total() {
    static size_t bytes = 0;
    return bytes;
  }

  size_t bytes_ = 0;
};

}  // namespace cordon::gateway
