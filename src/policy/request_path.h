// The path of an HTTP request, in the one form that a rule is checked on and the server is sent.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cordon {

struct RequestPath {
  // Without ".", "..", doubled slashes or needless escapes. This is what the server gets.
  std::string normal;
  // As the laxest server would read that: unescaped until nothing changes, with "\" for "/" and
  // without ";parameters". An allowing rule must match both, and a denying one either.
  std::string lax;
};

// Nothing if it is malformed, or if a lax server would find a ".." in it.
std::optional<RequestPath> parse_request_path(std::string_view path);

// Turns each %XX into its byte.
std::string unescape_url(std::string_view text);
// Escapes all but letters, digits and "-._~".
std::string escape_url(std::string_view text);

}  // namespace cordon
