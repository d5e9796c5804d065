#include "gateway/sniffing.h"

#include <algorithm>
#include <cstdint>

#include "base/error.h"
#include "base/text.h"

namespace cordon::gateway {
namespace {

constexpr size_t kNotFound = std::string_view::npos;
constexpr std::string_view kHandshakeRecord = "\x16\x03";
constexpr size_t kRecordHeader = 5;
constexpr size_t kHandshakeHeader = 4;

// Reads TLS's big-endian integers and length-prefixed vectors.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  std::string_view bytes(size_t count) {
    if (count > rest_.size()) reject();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  size_t number(size_t width) { return big_endian(bytes(width)); }
  Reader list(size_t width) { return Reader(bytes(number(width))); }
  [[nodiscard]] size_t left() const { return rest_.size(); }
  [[noreturn]] static void reject() { fail("its TLS hello is malformed"); }

 private:
  std::string_view rest_;
};

// A ClientHello may be fragmented across any number of records.
std::optional<std::string> join_records(Reader records) {
  std::string message;
  while (records.left() >= kRecordHeader) {
    if (!records.bytes(3).starts_with(kHandshakeRecord)) Reader::reject();
    const size_t size = records.number(2);
    if (size > records.left()) break;
    message += records.bytes(size);
    if (message.size() < kHandshakeHeader) continue;
    Reader header(message);
    if (header.number(1) != 1) Reader::reject();
    const size_t whole = header.number(3);
    if (header.left() > whole) Reader::reject();
    if (header.left() == whole) return message.substr(kHandshakeHeader);
  }
  return std::nullopt;
}

bool is_blank(char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); }

}  // namespace

// Lax on purpose: what any server might take for HTTP has to count as HTTP.
SniffedProtocol sniff_protocol(std::string_view bytes) {
  constexpr size_t kMaxMethodLength = 32;
  if (bytes.starts_with(kHandshakeRecord)) return SniffedProtocol::tls;
  if (kHandshakeRecord.starts_with(bytes)) return SniffedProtocol::unfinished_request;
  const bool is_full = bytes.size() >= kMaxHead;
  bytes.remove_prefix(std::ranges::find_if_not(bytes, is_blank) - bytes.begin());
  const std::string line = lower_case(bytes.substr(0, std::min(bytes.find('\n'), kMaxHead)));
  const std::string_view method(line.begin(), std::ranges::find_if(line, is_blank));
  const auto is_foreign = [](unsigned char byte) {
    return byte < ' ' || byte > '~' ||
           std::string_view("\"(),:;<=>?@[\\]{}").find(static_cast<char>(byte)) != kNotFound;
  };
  const bool is_ssh = bytes.starts_with("SSH-");  // the banner's first word is no HTTP method
  if (!is_ssh && (method.size() > kMaxMethodLength || std::ranges::any_of(method, is_foreign)))
    return SniffedProtocol::other;
  if (line.starts_with("pri * http/2")) return SniffedProtocol::other;
  for (size_t at = 0; (at = line.find("http/", at + 1)) != kNotFound;) {
    if (is_blank(line[at - 1]) && at + 5 < line.size()) return SniffedProtocol::http;
  }
  if (bytes.find('\n') != kNotFound) return is_ssh ? SniffedProtocol::ssh : SniffedProtocol::other;
  const std::string_view target = trim(std::string_view(line).substr(method.size()));
  const bool is_like_request = target.starts_with('/') || target.starts_with("http");
  if (is_full)
    return is_like_request || line.empty() ? SniffedProtocol::http : SniffedProtocol::other;
  return is_like_request ? SniffedProtocol::unfinished_request : SniffedProtocol::unfinished;
}

std::optional<ClientHello> parse_client_hello(std::string_view bytes) {
  const std::optional<std::string> message = join_records(Reader(bytes));
  if (!message && bytes.size() > kMaxHead) fail("its TLS hello is larger than 64 KiB");
  if (!message) return std::nullopt;
  Reader body(*message);
  body.bytes(2 + 32);  // version and random bytes
  body.list(1);        // session
  body.list(2);        // ciphers
  body.list(1);        // compression
  ClientHello hello;
  for (Reader extensions = body.left() > 0 ? body.list(2) : body; extensions.left() > 0;) {
    const size_t type = extensions.number(2);
    Reader content = extensions.list(2);
    constexpr size_t kAlpn = 16;
    for (Reader names = type == kAlpn ? content.list(2) : Reader(""); names.left() > 0;)
      hello.offers_http2 |= names.bytes(names.number(1)) == "h2";
    if (type != 0) continue;
    // Reject a second name: the server might use the one that was not checked.
    Reader names = content.list(2);
    if (hello.server_name || names.number(1) != 0) Reader::reject();
    hello.server_name = names.bytes(names.number(2));
    if (names.left() > 0 || content.left() > 0) Reader::reject();
  }
  if (body.left() > 0) Reader::reject();
  return hello;
}

std::string tls_alert(bool is_denial) {
  return {0x15, 3, 3, 0, 2, 2, static_cast<char>(is_denial ? 49 : 80)};
}

}  // namespace cordon::gateway
