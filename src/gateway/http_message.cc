#include "gateway/http_message.h"

#include <openssl/evp.h>

#include <algorithm>
#include <boost/beast/http/basic_parser.hpp>

#include "base/text.h"
#include "gateway/sniffing.h"

namespace cordon::gateway {
namespace {

namespace http = boost::beast::http;
using Text = boost::beast::string_view;
using Code = boost::beast::error_code;

template <bool kIsRequest>
class Parser final : public http::basic_parser<kIsRequest> {
 public:
  Parser(Head& head, std::string& body) : head_(head), body_(body) {
    this->header_limit(kMaxHead);
    this->body_limit(UINT64_MAX);
  }

 private:
  void on_request_impl(http::verb /*known*/, Text method, Text target, int version,
                       Code& /*error*/) override {
    head_ = {.method = method, .target = target, .is_http_1_0 = version < 11};
  }
  void on_response_impl(int status, Text reason, int version, Code& /*error*/) override {
    head_ = {.status = status, .reason = reason, .is_http_1_0 = version < 11};
  }
  // Trailers are dropped: they would be headers that nothing has checked.
  void on_field_impl(http::field /*known*/, Text name, Text value, Code& /*error*/) override {
    if (!is_past_head_) head_.fields.push_back({name, value});
  }
  // Recent versions of Beast pass trailers here. Earlier ones have no such method to override.
  void on_trailer_field_impl(http::field /*known*/, Text /*name*/, Text /*value*/,
                             Code& /*error*/) {}
  void on_header_impl(Code& /*error*/) override { is_past_head_ = true; }
  size_t on_body_impl(Text piece, Code& /*error*/) override {
    body_.append(piece.data(), piece.size());
    return piece.size();
  }
  size_t on_chunk_body_impl(uint64_t /*left*/, Text piece, Code& error) override {
    return on_body_impl(piece, error);
  }
  void on_body_init_impl(const boost::optional<uint64_t>& /*size*/, Code& /*error*/) override {}
  void on_chunk_header_impl(uint64_t /*size*/, Text /*extensions*/, Code& /*error*/) override {}
  void on_finish_impl(Code& /*error*/) override {}

  Head& head_;
  std::string& body_;
  bool is_past_head_ = false;
};

[[noreturn]] void reject(const std::string& reason) { throw BadMessage(reason, 400); }

void check_framing(const Head& head) {
  const std::string length = head.value("content-length");
  if (head.count("content-length") > 0 && !parse_number<uint64_t>(length))
    reject("it has more than one Content-Length, or a malformed one");
  if (head.count("transfer-encoding") == 0) return;
  if (lower_case(head.value("transfer-encoding")) != "chunked" || !length.empty() ||
      head.is_http_1_0)
    reject("its Transfer-Encoding leaves doubt about where it ends");
}

// The parser would wait for ever for a head whose lines end without a carriage return.
bool has_bare_line_end(std::string_view head) {
  for (size_t at = 0; (at = head.find('\n', at)) != std::string_view::npos; ++at) {
    if (at == 0 || head[at - 1] != '\r') return true;
  }
  return false;
}

// Takes a reply's head from the front of `bytes`, and writes what curl and browsers tolerate as
// Beast wants it: line ends, a missing reason and a repeated Content-Length. Empty until the head
// is whole.
std::string take_tidied_reply_head(std::string_view& bytes) {
  std::string head;
  std::string length;
  for (size_t start = 0, end = 0; (end = bytes.find('\n', start)) != std::string_view::npos;
       start = end + 1) {
    std::string_view line = bytes.substr(start, end - start);
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (line.empty() && head.empty()) continue;
    if (line.empty()) {
      bytes.remove_prefix(end + 1);
      return head + "\r\n";
    }
    constexpr std::string_view kLength = "content-length:";
    if (lower_case(line.substr(0, kLength.size())) != kLength) {
      const bool lacks_reason = head.empty() && line.size() == sizeof "HTTP/1.1 200" - 1;
      head.append(line).append(lacks_reason ? " \r\n" : "\r\n");
      continue;
    }
    const std::vector<std::string_view> values = split(line.substr(kLength.size()), ',');
    if (values.empty()) reject("it has an empty Content-Length");
    for (const std::string_view value : values) {
      if (!length.empty() && trim(value) == length) continue;
      length = trim(value);
      head += fmt::format("{} {}\r\n", line.substr(0, kLength.size()), length);
    }
  }
  return "";
}

bool is_named(const Field& field, std::string_view name) {
  return field.name.size() == name.size() && lower_case(field.name) == name;
}

}  // namespace

size_t Head::count(std::string_view name) const {
  return std::ranges::count_if(fields, [&](const Field& field) { return is_named(field, name); });
}

std::string Head::value(std::string_view name) const {
  std::vector<std::string> values;
  for (const Field& field : fields) {
    if (is_named(field, name)) values.push_back(field.value);
  }
  return join_strings(values, ",");
}

bool Head::lists(std::string_view name, std::string_view word) const {
  const std::string list = lower_case(value(name));
  return std::ranges::any_of(split(list, ','),
                             [&](std::string_view each) { return trim(each) == word; });
}

void Head::remove(std::string_view name) {
  std::erase_if(fields, [&](const Field& field) { return is_named(field, name); });
}

void Head::set(std::string name, std::string value) {
  remove(lower_case(name));
  fields.push_back({std::move(name), std::move(value)});
}

std::string Head::text() const {
  const char* version = is_http_1_0 ? "HTTP/1.0" : "HTTP/1.1";
  std::string text = method.empty() ? fmt::format("{} {:03} {}\r\n", version, status, reason)
                                    : fmt::format("{} {} {}\r\n", method, target, version);
  for (const Field& field : fields)
    text.append(field.name).append(": ").append(field.value).append("\r\n");
  return text + "\r\n";
}

struct MessageReader::Parsers {
  Head head;
  std::string body;
  std::optional<Parser<true>> request;
  std::optional<Parser<false>> reply;

  auto with(const auto& action) { return request ? action(*request) : action(*reply); }
};

MessageReader::MessageReader(Kind kind) : parsers_(std::make_unique<Parsers>()) {
  if (kind == Kind::request) {
    parsers_->request.emplace(parsers_->head, parsers_->body);
  } else {
    parsers_->reply.emplace(parsers_->head, parsers_->body).skip(kind == Kind::reply_without_body);
  }
}

MessageReader::MessageReader(MessageReader&& other) noexcept = default;
MessageReader::~MessageReader() = default;

std::string MessageReader::feed(std::string_view& bytes) {
  if (has_head() || parsers_->request) return parse(bytes);
  std::string_view start = bytes.substr(0, kMaxHead);
  const size_t size = start.size();
  const std::string head = take_tidied_reply_head(start);
  if (head.empty() && size == kMaxHead) throw BadMessage("its head is larger than 64 KiB", 431);
  bytes.remove_prefix(size - start.size());
  std::string_view tidied = head;
  return parse(tidied);
}

std::string MessageReader::parse(std::string_view& bytes) {
  const bool had_head = has_head();
  if (!had_head) {
    while (bytes.starts_with("\r\n")) bytes.remove_prefix(2);
    const size_t end = bytes.find("\r\n\r\n");
    if (std::min(end, bytes.size()) + 4 > kMaxHead)
      throw BadMessage("its head is larger than 64 KiB", 431);
    if (has_bare_line_end(bytes.substr(0, end))) reject("its lines do not end in CR LF");
    if (end == std::string_view::npos) return {};
    // Limit the number of fields, because a short line takes far more memory once parsed.
    if (std::ranges::count(bytes.substr(0, end), '\n') > 1000)
      throw BadMessage("its head has more than 1,000 fields", 431);
  }
  while (!bytes.empty() && !is_done() && had_head == has_head()) {
    Code error;
    const boost::asio::const_buffer buffer(bytes.data(), bytes.size());
    bytes.remove_prefix(parsers_->with([&](auto& parser) { return parser.put(buffer, error); }));
    if (error == http::error::need_more && had_head && bytes.size() <= kMaxHead) break;
    if (error) reject("it is not well-formed HTTP/1: " + error.message());
  }
  if (!had_head) check_framing(head());
  return std::exchange(parsers_->body, {});
}

void MessageReader::end() {
  Code error;
  if (has_head()) parsers_->with([&](auto& parser) { parser.put_eof(error); });
  if (error || !is_done()) reject("it was cut short");
}

bool MessageReader::has_head() const {
  return parsers_->with([](auto& parser) { return parser.is_header_done(); });
}

bool MessageReader::is_done() const {
  return parsers_->with([](auto& parser) { return parser.is_done(); });
}

Head& MessageReader::head() { return parsers_->head; }

bool MessageReader::is_chunked() const {
  return parsers_->with([](auto& parser) { return parser.chunked(); });
}

bool MessageReader::keeps_alive() const {
  return parsers_->with([](auto& parser) { return parser.keep_alive(); });
}

std::string MessageReader::framed(std::string piece) const {
  return is_chunked() ? chunk_of(piece, is_done()) : std::move(piece);
}

std::string chunk_of(std::string_view piece, bool is_last) {
  std::string chunk = piece.empty() ? "" : fmt::format("{:x}\r\n", piece.size());
  chunk.reserve(chunk.size() + piece.size() + sizeof "\r\n0\r\n\r\n");
  return std::move(
      chunk.append(piece).append(piece.empty() ? "" : "\r\n").append(is_last ? "0\r\n\r\n" : ""));
}

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(text.data()),
                                   static_cast<int>(text.size()));
  const int padding = text.ends_with("==") ? 2 : (text.ends_with('=') ? 1 : 0);
  if (size < padding) return std::nullopt;
  bytes.resize(size - padding);
  return bytes;
}

}  // namespace cordon::gateway
