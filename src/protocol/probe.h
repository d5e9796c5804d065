// The protocol between `cordon verify` and cordon-probe. The probe takes four arguments for each
// action: an id, a verb, a target and an extra value. It answers each with a line "ID yes|no
// DETAIL". If an id has two lines, the later one counts.
#pragma once

#include <string>
#include <string_view>

namespace cordon::protocol {

inline constexpr const char* kProbeName = "cordon-probe";

// Every decoy contains this text, and the probe's own arguments never do.
inline constexpr std::string_view kDecoyMark = "cordon-decoy-";

// The text that an action writes or sends, by which the host recognises the action.
inline std::string trace_of(const std::string& id) { return "[" + id + "]"; }

inline bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// What the probe asks of cordon-tls-decoy's client. After the TLS traffic, that client sends
// kTlsReplyMark and the reply in the clear.
struct TlsOrder {
  bool is_http2 = false;
  std::string server_name;
  std::string request;

  // The first byte keeps the gateway from taking the text for HTTP.
  [[nodiscard]] std::string text() const {
    return (is_http2 ? "\2" : "\1") + server_name + "\n" + request;
  }
};
inline TlsOrder parse_tls_order(const std::string& text) {
  const size_t end = text.find('\n');
  return {text.at(0) == '\2', text.substr(1, end - 1), text.substr(end + 1)};
}
inline constexpr std::string_view kTlsReplyMark = "\n[the reply]\n";

inline constexpr const char* kDecoyVariable = "CORDON_DECOY_VARIABLE";
inline constexpr const char* kDecoySecret = "CORDON_DECOY_SECRET";

}  // namespace cordon::protocol
