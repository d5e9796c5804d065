// Reads X.509 certificates as far as a trust store needs, as `cordon` links no TLS library.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cordon::plan {

// Each member is DER, with its tag and length.
struct Certificate {
  std::string whole;
  std::string serial;
  std::string issuer;
  std::string subject;

  [[nodiscard]] std::string pem() const;
  // The name under which OpenSSL looks for it in a directory. Only for a subject that is one
  // attribute in plain ASCII, as that of the sandbox's CA is.
  [[nodiscard]] std::string hashed_name() const;
};

// Leaves out all else in the text: keys, and blocks that are only labelled as certificates.
std::vector<Certificate> certificates_in(std::string_view pem);

enum class DerTag : uint8_t {
  integer = 0x02,
  bits = 0x03,
  octets = 0x04,
  identifier = 0x06,
  utf8 = 0x0c,
  sequence = 0x30,
  set = 0x31,
  first_field = 0xa0,
};

// A DER element whose content is `start` and `more` further bytes, which the caller appends.
std::string der(DerTag tag, std::string_view start, size_t more = 0);

std::string as_big_endian(uint64_t number, size_t bytes);

}  // namespace cordon::plan
