#include "policy/request_path.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"

namespace cordon::policy {
namespace {

bool is_unreserved(unsigned char byte) {
  return std::isalnum(byte) != 0 || byte == '-' || byte == '.' || byte == '_' || byte == '~';
}

std::optional<uint8_t> escape_at(std::string_view text, size_t at) {
  if (text[at] != '%' || text.size() - at < 3) return std::nullopt;
  return parse_number<uint8_t>(text.substr(at + 1, 2), 16);
}

std::optional<std::string> with_normal_escapes(std::string_view path) {
  std::string result;
  for (size_t at = 0; at < path.size(); ++at) {
    const auto byte = static_cast<unsigned char>(path[at]);
    if (byte <= ' ' || byte == 0x7f || byte == '#' || byte == '?') return std::nullopt;
    if (const std::optional<uint8_t> escaped = escape_at(path, at)) {
      result += escape_url(std::string(1, static_cast<char>(*escaped)));
      at += 2;
    } else if (byte == '%') {
      return std::nullopt;
    } else {
      result += byte < 0x80 ? std::string(1, path[at]) : escape_url(path.substr(at, 1));
    }
  }
  return result;
}

std::optional<std::string> read_laxly(std::string path) {
  constexpr int kMaxLayers = 4;
  for (int layer = 0; path != unescape_url(path); ++layer) {
    if (layer == kMaxLayers) return std::nullopt;
    path = unescape_url(path);
  }
  const auto is_control = [](unsigned char byte) { return byte < ' '; };
  if (std::ranges::any_of(path, is_control) || !is_utf8(path)) return std::nullopt;
  std::ranges::replace(path, '\\', '/');
  std::string result;
  for (const std::string_view part : split(path, '/')) {
    const std::string_view name = trim(part.substr(0, part.find(';')));
    if (name == "." || name == "..") return std::nullopt;
    if (!name.empty()) result.append("/").append(name);
  }
  return result.empty() ? "/" : result;
}

}  // namespace

std::optional<RequestPath> parse_request_path(std::string_view path) {
  const std::optional<std::string> escaped = with_normal_escapes(path);
  if (!escaped || !escaped->starts_with('/')) return std::nullopt;
  std::string normal = normalize(*escaped);
  const bool names_directory =
      escaped->ends_with('/') || escaped->ends_with("/.") || escaped->ends_with("/..");
  if (names_directory && normal != "/") normal += '/';
  std::optional<std::string> lax = read_laxly(normal);
  if (!lax) return std::nullopt;
  return RequestPath{std::move(normal), std::move(*lax)};
}

std::string unescape_url(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::optional<uint8_t> escaped = escape_at(text, at);
    result += escaped ? static_cast<char>(*escaped) : text[at];
    if (escaped) at += 2;
  }
  return result;
}

std::string escape_url(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    result += is_unreserved(byte) ? std::string(1, letter) : fmt::format("%{:02X}", byte);
  }
  return result;
}

}  // namespace cordon::policy
