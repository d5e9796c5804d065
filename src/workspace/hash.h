// The two hashes that git names things by.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace cordon {

inline constexpr size_t kSha1Bytes = 20;
inline constexpr size_t kSha256Bytes = 32;

class GitHash {
 public:
  explicit GitHash(size_t bytes);
  ~GitHash();

  GitHash& add(std::string_view data);
  std::string finish();

 private:
  struct State;
  size_t bytes_;
  std::unique_ptr<State> state_;
};

}  // namespace cordon
