#include "plan/java_store.h"

namespace cordon::plan {

// A SafeBag for each; see RFC 7292, section 4.2.
std::string java_store_end(std::span<const Certificate> certificates) {
  using enum DerTag;
  using namespace std::string_view_literals;
  const std::string bag_type = der(identifier, "\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x03");
  const std::string x509 = der(identifier, "\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01");
  // Java trusts only a certificate that has Oracle's attribute 2.16.840.1.113894.746875.1.1.
  const std::string trusted_usage =
      der(identifier, "\x60\x86\x48\x01\x86\xf9\x66\xad\xca\x7b\x01\x01");
  const std::string any_usage = der(identifier, "\x55\x1d\x25\x00"sv);
  const std::string attributes = der(set, der(sequence, trusted_usage + der(set, any_usage)));
  std::string bags;
  for (const Certificate& certificate : certificates) {
    const std::string value =
        der(sequence, x509 + der(first_field, der(octets, certificate.whole)));
    bags += der(sequence, std::string(bag_type).append(der(first_field, value)).append(attributes));
  }
  return bags;
}

std::string java_store_start(std::span<const Certificate> certificates, size_t end_size) {
  using enum DerTag;
  const auto as_content_info = [&](const std::string& items) {
    const std::string data = der(octets, der(sequence, items, end_size), end_size);
    return der(
        sequence,
        der(identifier, "\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01") + der(first_field, data, end_size),
        end_size);
  };
  const std::string safe = as_content_info(as_content_info(java_store_end(certificates)));
  return der(sequence, der(integer, "\x03") + safe, end_size);
}

}  // namespace cordon::plan
