// The path of an HTTP request, normalised so that the rules check exactly what the server is sent.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cordon::policy {

struct RequestPath {
  // Without ".", "..", doubled slashes or needless escapes. This is what the server gets.
  std::string normal;
  // The path as the most lenient server would read it: unescaped repeatedly, with "\" read as "/",
  // and without ";parameters". An allow rule must match both forms; a deny rule may match either.
  std::string lax;
};

// Returns nullopt if the path is malformed, or if a lenient server would find a ".." in it.
std::optional<RequestPath> parse_request_path(std::string_view path);

// Turns each %XX into its byte.
std::string unescape_url(std::string_view text);
// Escapes all but letters, digits and "-._~".
std::string escape_url(std::string_view text);

}  // namespace cordon::policy
