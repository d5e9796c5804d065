#include "base/hash.h"

#include <sha1.h>
#include <sha2.h>

#include "base/text.h"

namespace cordon {
inline namespace base {

struct Digest::State {
  SHA1_CTX sha1;
  SHA2_CTX sha256;
};

Digest::Digest(size_t bytes) : bytes_(bytes), state_(std::make_unique<State>()) {
  SHA1Init(&state_->sha1);
  SHA256Init(&state_->sha256);
}

Digest::~Digest() = default;

Digest& Digest::add(std::string_view data) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(data.data());
  if (bytes_ == kSha1Bytes) {
    SHA1Update(&state_->sha1, bytes, data.size());
  } else {
    SHA256Update(&state_->sha256, bytes, data.size());
  }
  return *this;
}

std::string Digest::finish() {
  std::string digest(bytes_, '\0');
  auto* bytes = reinterpret_cast<uint8_t*>(digest.data());
  if (bytes_ == kSha1Bytes) {
    SHA1Final(bytes, &state_->sha1);
  } else {
    SHA256Final(bytes, &state_->sha256);
  }
  return digest;
}

std::string sha256_hex(std::string_view data) {
  return to_hex(Digest(kSha256Bytes).add(data).finish());
}

}  // namespace base
}  // namespace cordon
