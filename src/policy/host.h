// Where a connection goes. A name is normalised once, here, and that value is checked and dialled.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/address.h"

namespace cordon {

// In lower case and without a trailing dot. Nothing for what is not ASCII letters, digits, hyphens
// and underscores in labels, or for what a resolver would read as a number, such as "0x7f.1".
std::optional<std::string> normal_name(std::string_view text);

// A name or an address.
struct Host {
  std::string name;  // empty for an address
  Address address;

  [[nodiscard]] bool is_name() const { return !name.empty(); }
  // With brackets around IPv6.
  [[nodiscard]] std::string text() const;
  bool operator==(const Host&) const = default;
};

// Takes IPv6 with or without brackets.
std::optional<Host> parse_host(std::string_view text);

// 1 to 65535.
std::optional<uint16_t> parse_port(std::string_view text);

struct Destination {
  Host host;
  uint16_t port = 0;

  [[nodiscard]] bool is_web_port() const { return port == 80 || port == 443; }
  [[nodiscard]] std::string text() const;
  bool operator==(const Destination&) const = default;
};

// "host", "host:port" or "[IPv6]:port".
std::optional<Destination> parse_destination(std::string_view text, uint16_t default_port = 0);

struct Url {
  bool is_secure = false;
  std::string user;  // "name:password", still escaped
  Destination destination;
  std::string path;  // with the query, and at least "/"

  // Without the user.
  [[nodiscard]] std::string text() const;
};

// Only http and https.
std::optional<Url> parse_url(std::string_view text);

// Whether `name` lies below `domain`, which is not below itself.
bool is_subdomain(std::string_view name, std::string_view domain);

}  // namespace cordon
