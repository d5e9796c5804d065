// SHA-1, for git, and SHA-256.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace cordon {
inline namespace base {

inline constexpr size_t kSha1Bytes = 20;
inline constexpr size_t kSha256Bytes = 32;

class Digest {
 public:
  explicit Digest(size_t bytes);
  ~Digest();

  Digest& add(std::string_view data);
  std::string finish();

 private:
  struct State;
  size_t bytes_;
  std::unique_ptr<State> state_;
};

std::string sha256_hex(std::string_view data);

}  // namespace base
}  // namespace cordon
