#include "workspace/hash.h"

#include <sha1.h>
#include <sha2.h>

namespace cordon {

struct GitHash::State {
  SHA1_CTX sha1;
  SHA2_CTX sha256;
};

GitHash::GitHash(size_t bytes) : bytes_(bytes), state_(std::make_unique<State>()) {
  SHA1Init(&state_->sha1);
  SHA256Init(&state_->sha256);
}

GitHash::~GitHash() = default;

GitHash& GitHash::add(std::string_view data) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(data.data());
  if (bytes_ == kSha1Bytes) {
    SHA1Update(&state_->sha1, bytes, data.size());
  } else {
    SHA256Update(&state_->sha256, bytes, data.size());
  }
  return *this;
}

std::string GitHash::finish() {
  std::string digest(bytes_, '\0');
  auto* bytes = reinterpret_cast<uint8_t*>(digest.data());
  if (bytes_ == kSha1Bytes) {
    SHA1Final(bytes, &state_->sha1);
  } else {
    SHA256Final(bytes, &state_->sha256);
  }
  return digest;
}

}  // namespace cordon
