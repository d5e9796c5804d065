// Host names, destinations and URLs. A name is normalised once, here, and that same value is both
// checked and dialled.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/address.h"

namespace cordon::policy {

// Returns the name in lower case, without a trailing dot. Returns nullopt unless its labels have
// only ASCII letters, digits, hyphens and underscores, or if a resolver would read it as a numeric
// address, such as "0x7f.1".
std::optional<std::string> normal_name(std::string_view text);

// A name or an address.
struct Host {
  std::string name;  // empty for an address
  Address address;

  [[nodiscard]] bool is_name() const { return !name.empty(); }
  // An IPv6 address is put in brackets.
  [[nodiscard]] std::string text() const;
  bool operator==(const Host&) const = default;
};

// Takes IPv6 with or without brackets.
std::optional<Host> parse_host(std::string_view text);

// Accepts 1 to 65535.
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

  // The URL without its user name and password.
  [[nodiscard]] std::string text() const;
};

// Accepts only http and https URLs.
std::optional<Url> parse_url(std::string_view text);

// Whether `name` is a strict subdomain of `domain`.
bool is_subdomain(std::string_view name, std::string_view domain);

}  // namespace cordon::policy
