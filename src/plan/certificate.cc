#include "plan/certificate.h"

#include <algorithm>
#include <optional>

#include "base/hash.h"
#include "base/text.h"
#include "plan/host/settings_syntax.h"

namespace cordon::plan {
namespace {

constexpr std::string_view kPemBegin = "-----BEGIN CERTIFICATE-----";
constexpr std::string_view kPemEnd = "-----END CERTIFICATE-----";

struct DerElement {
  std::string_view whole;
  std::string_view content;
};

// Takes the next element off `rest`. Empty if it is cut short, or has another tag.
DerElement take_der(std::string_view& rest, DerTag tag) {
  if (rest.size() < 2 || static_cast<DerTag>(rest[0]) != tag) return {};
  size_t length = static_cast<uint8_t>(rest[1]);
  const size_t header = 2 + (length < 0x80 ? 0 : length - 0x80);
  if (header > 5 || header > rest.size()) return {};
  if (length >= 0x80) length = big_endian(rest.substr(2, header - 2));
  if (length > rest.size() - header) return {};
  const DerElement element{rest.substr(0, header + length), rest.substr(header, length)};
  rest.remove_prefix(header + length);
  return element;
}

// RFC 5280, section 4.1.
std::optional<Certificate> parse_certificate(std::string_view bytes) {
  using enum DerTag;
  const DerElement outer = take_der(bytes, sequence);
  std::string_view parts = outer.content;
  std::string_view fields = take_der(parts, sequence).content;
  const bool is_signed =
      !take_der(parts, sequence).whole.empty() && !take_der(parts, bits).whole.empty();
  take_der(fields, first_field);  // the version
  const DerElement serial = take_der(fields, integer);
  take_der(fields, sequence);  // the signature's algorithm
  const DerElement issuer = take_der(fields, sequence);
  take_der(fields, sequence);  // the validity
  const DerElement subject = take_der(fields, sequence);
  const DerElement key = take_der(fields, sequence);
  if (!is_signed || !parts.empty() || serial.whole.empty() || key.whole.empty())
    return std::nullopt;
  return Certificate{std::string(outer.whole), std::string(serial.whole), std::string(issuer.whole),
                     std::string(subject.whole)};
}

}  // namespace

std::string Certificate::pem() const {
  constexpr size_t kLineLength = 64;
  const std::string encoded = encode_base64(whole);
  std::string text = std::string(kPemBegin) + "\n";
  for (size_t at = 0; at < encoded.size(); at += kLineLength)
    text.append(encoded, at, kLineLength).append("\n");
  return text.append(kPemEnd).append("\n");
}

std::string Certificate::hashed_name() const {
  using enum DerTag;
  std::string_view rest = subject;
  for (const DerTag tag : {sequence, set, sequence}) rest = take_der(rest, tag).content;
  std::string attribute(take_der(rest, identifier).whole);
  attribute += der(utf8, lower_case(rest.substr(std::min<size_t>(2, rest.size()))));
  std::string hash = Digest(kSha1Bytes).add(der(set, der(sequence, attribute))).finish();
  hash.resize(4);
  std::ranges::reverse(hash);
  return to_hex(hash) + ".0";
}

std::vector<Certificate> certificates_in(std::string_view pem) {
  std::vector<Certificate> certificates;
  for (size_t at = 0; (at = pem.find(kPemBegin, at)) != std::string_view::npos;) {
    at += kPemBegin.size();
    const size_t end = pem.find("-----", at);
    if (end == std::string_view::npos || !pem.substr(end).starts_with(kPemEnd)) continue;
    std::string encoded(pem.substr(at, end - at));
    std::erase_if(encoded, [](char letter) { return letter <= ' '; });
    if (std::optional<Certificate> certificate = parse_certificate(decode_base64(encoded)))
      certificates.push_back(std::move(*certificate));
  }
  return certificates;
}

std::string der(DerTag tag, std::string_view start, size_t more) {
  const size_t length = start.size() + more;
  size_t length_bytes = 1;
  while (length >> (8 * length_bytes) != 0) ++length_bytes;
  std::string element(1, static_cast<char>(tag));
  if (length >= 0x80) element += static_cast<char>(0x80 + length_bytes);
  return element.append(as_big_endian(length, length_bytes)).append(start);
}

std::string as_big_endian(uint64_t number, size_t bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(number >> (8 * bytes));
  return text;
}

}  // namespace cordon::plan
