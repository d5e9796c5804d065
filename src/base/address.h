// IP addresses and ranges. An IPv4 address is stored in its IPv4-mapped IPv6 form, so that the two
// spellings of one address cannot be treated differently.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

namespace cordon {
inline namespace base {

struct Address {
  uint64_t high = 0;
  uint64_t low = 0;

  static constexpr Address v4(uint32_t number) { return {0, uint64_t{0xffff} << 32 | number}; }
  [[nodiscard]] constexpr bool is_v4() const { return high == 0 && low >> 32 == 0xffff; }
  [[nodiscard]] std::string text() const;

  auto operator<=>(const Address&) const = default;
  static auto fields(auto& self) { return std::tie(self.high, self.low); }
};

inline constexpr Address kLoopback4 = Address::v4(0x7f000001);
inline constexpr Address kLoopback6 = {0, 1};

// Only the standard notations: no "127.1", no octal, no zone.
std::optional<Address> parse_address(std::string_view text);

struct AddressRange {
  Address base;
  uint8_t bits = 128;  // the prefix length in IPv6 form: an IPv4 /8 is 104

  // An IPv6 range contains no IPv4 address.
  [[nodiscard]] bool contains(Address address) const;
  [[nodiscard]] bool contains(const AddressRange& inner) const {
    return bits <= inner.bits && contains(inner.base);
  }
  [[nodiscard]] bool is_single() const { return bits == 128; }

  bool operator==(const AddressRange&) const = default;
  static auto fields(auto& self) { return std::tie(self.base, self.bits); }
};

// "10.0.0.0/8", "fd00::/8" or one address.
std::optional<AddressRange> parse_range(std::string_view text);

struct Endpoint {
  Address address;
  uint16_t port = 0;

  // An IPv6 address is put in brackets.
  [[nodiscard]] std::string text() const;
  auto operator<=>(const Endpoint&) const = default;
};

// An endpoint as a sockaddr, for system calls.
struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  SocketAddress() = default;
  // Uses the address's own family, unless `family` is AF_INET6, which maps an IPv4 address.
  explicit SocketAddress(const Endpoint& endpoint, int family = AF_UNSPEC);

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  // Returns nullopt unless the family is AF_INET or AF_INET6.
  [[nodiscard]] std::optional<Endpoint> endpoint() const;
};

std::optional<Endpoint> endpoint_of(const sockaddr* address);

}  // namespace base
}  // namespace cordon
