#include "gateway/socks.h"

#include "base/text.h"

namespace cordon::gateway {
namespace {

enum AddressType : char { ipv4 = 1, name = 3, ipv6 = 4 };

std::optional<policy::Host> host_in(char type, std::string_view bytes) {
  if (type == name) return policy::parse_host(bytes.substr(1));
  if (type == ipv4) return policy::Host{"", Address::v4(big_endian(bytes))};
  if (type != ipv6) return std::nullopt;
  return policy::Host{"", Address{big_endian(bytes.substr(0, 8)), big_endian(bytes.substr(8))}};
}

}  // namespace

std::optional<SocksGreeting> take_socks_greeting(std::string_view& bytes) {
  if (bytes.size() < 2) return std::nullopt;
  const size_t count = big_endian(bytes.substr(1, 1));
  if (bytes.size() < 2 + count) return std::nullopt;
  const SocksGreeting greeting{bytes.substr(2, count).find('\0') == std::string_view::npos};
  bytes.remove_prefix(2 + count);
  return greeting;
}

std::optional<SocksRequest> take_socks_request(std::string_view& bytes) {
  constexpr size_t kHead = 4;
  if (bytes.size() <= kHead) return std::nullopt;
  const char type = bytes[3];
  const size_t size = type == name   ? 1 + big_endian(bytes.substr(kHead, 1))
                      : type == ipv4 ? 4
                      : type == ipv6 ? 16
                                     : 0;
  if (bytes.size() < kHead + size + 2) return std::nullopt;
  SocksRequest request{bytes[0] == kSocksVersion && bytes[1] == 1};
  const std::optional<policy::Host> host = host_in(type, bytes.substr(kHead, size));
  const auto port = static_cast<uint16_t>(big_endian(bytes.substr(kHead + size, 2)));
  if (host && port != 0) request.to = policy::Destination{*host, port};
  bytes.remove_prefix(kHead + size + 2);
  return request;
}

}  // namespace cordon::gateway
