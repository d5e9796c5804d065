#include "base/address.h"

#include <arpa/inet.h>
#include <endian.h>

#include <array>
#include <cstring>

#include "base/error.h"
#include "base/text.h"

namespace cordon {
inline namespace base {
namespace {

Address from_bytes(const in6_addr& bytes) {
  std::array<uint64_t, 2> halves{};
  std::memcpy(halves.data(), &bytes, sizeof bytes);
  return {be64toh(halves[0]), be64toh(halves[1])};
}

in6_addr to_bytes(Address address) {
  const std::array<uint64_t, 2> halves = {htobe64(address.high), htobe64(address.low)};
  in6_addr bytes{};
  std::memcpy(&bytes, halves.data(), sizeof bytes);
  return bytes;
}

uint64_t leading_bits(uint64_t value, int count) {
  if (count <= 0) return 0;
  return count >= 64 ? value : value & ~(UINT64_MAX >> count);
}

Address masked(Address address, int bits) {
  return {leading_bits(address.high, bits), leading_bits(address.low, bits - 64)};
}

}  // namespace

std::string Address::text() const {
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  const in6_addr bytes = to_bytes(*this);
  return is_v4() ? inet_ntop(AF_INET, &bytes.s6_addr[12], buffer.data(), buffer.size())
                 : inet_ntop(AF_INET6, &bytes, buffer.data(), buffer.size());
}

std::optional<Address> parse_address(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  const std::string word(text);
  if (in_addr four{}; inet_pton(AF_INET, word.c_str(), &four) == 1)
    return Address::v4(ntohl(four.s_addr));
  if (in6_addr six{}; inet_pton(AF_INET6, word.c_str(), &six) == 1) return from_bytes(six);
  return std::nullopt;
}

bool AddressRange::contains(Address address) const {
  return address.is_v4() == base.is_v4() && masked(address, bits) == base;
}

std::optional<AddressRange> parse_range(std::string_view text) {
  const size_t slash = text.find('/');
  const std::optional<Address> base = parse_address(text.substr(0, slash));
  if (!base) return std::nullopt;
  if (slash == std::string_view::npos) return AddressRange{*base};
  const std::optional<uint8_t> length = parse_number<uint8_t>(text.substr(slash + 1));
  const int bits = length.value_or(UINT8_MAX) + (text.find(':') == std::string_view::npos ? 96 : 0);
  if (bits > 128) return std::nullopt;
  return AddressRange{masked(*base, bits), static_cast<uint8_t>(bits)};
}

std::string Endpoint::text() const {
  return address.is_v4() ? fmt::format("{}:{}", address.text(), port)
                         : fmt::format("[{}]:{}", address.text(), port);
}

SocketAddress::SocketAddress(const Endpoint& endpoint, int family) {
  if (endpoint.address.is_v4() && family != AF_INET6) {
    const sockaddr_in four{
        AF_INET, htons(endpoint.port), {htonl(static_cast<uint32_t>(endpoint.address.low))}};
    std::memcpy(&storage, &four, size = sizeof four);
  } else {
    const sockaddr_in6 six{AF_INET6, htons(endpoint.port), 0, to_bytes(endpoint.address)};
    std::memcpy(&storage, &six, size = sizeof six);
  }
}

std::optional<Endpoint> SocketAddress::endpoint() const {
  return endpoint_of(reinterpret_cast<const sockaddr*>(&storage));
}

std::optional<Endpoint> endpoint_of(const sockaddr* address) {
  if (sockaddr_in four{}; address->sa_family == AF_INET) {
    std::memcpy(&four, address, sizeof four);
    return Endpoint{Address::v4(ntohl(four.sin_addr.s_addr)), ntohs(four.sin_port)};
  }
  if (sockaddr_in6 six{}; address->sa_family == AF_INET6) {
    std::memcpy(&six, address, sizeof six);
    return Endpoint{from_bytes(six.sin6_addr), ntohs(six.sin6_port)};
  }
  return std::nullopt;
}

}  // namespace base
}  // namespace cordon
