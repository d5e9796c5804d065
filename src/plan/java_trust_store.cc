#include "plan/java_trust_store.h"

#include <cstdint>

#include "base/hash.h"
#include "base/text.h"
#include "plan/host/settings_syntax.h"

namespace cordon::plan {
namespace {

std::string as_big_endian(uint64_t number, int bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(number >> (8 * bytes));
  return text;
}

std::string with_length(const std::string& data, int bytes) {
  return as_big_endian(data.size(), bytes) + data;
}

}  // namespace

std::string java_trust_store(std::string_view pem) {
  constexpr uint32_t kMagic = 0xfeedfeed;
  constexpr uint32_t kVersion = 2;
  constexpr uint32_t kTrustedCertificate = 2;
  std::string entries;
  std::string encoded;
  uint32_t count = 0;
  for (const std::string_view line : split(pem, '\n')) {
    if (!line.starts_with("-----")) encoded += trim(line);
    if (!line.starts_with("-----END")) continue;
    entries += as_big_endian(kTrustedCertificate, 4) + with_length(std::to_string(count++), 2) +
               as_big_endian(0, 8) + with_length("X.509", 2) +
               with_length(decode_base64(encoded), 4);
    encoded.clear();
  }
  const std::string store =
      as_big_endian(kMagic, 4) + as_big_endian(kVersion, 4) + as_big_endian(count, 4) + entries;
  Digest digest(kSha1Bytes);
  for (const char letter : std::string_view("changeit")) digest.add(as_big_endian(letter, 2));
  return store + digest.add("Mighty Aphrodite").add(store).finish();  // the format's fixed salt
}

}  // namespace cordon::plan
