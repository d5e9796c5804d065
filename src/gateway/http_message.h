// Incremental parsing of HTTP/1 messages. A forwarded message is serialized again from the parsed
// form, so the server sees the same message boundaries as the gateway.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace cordon::gateway {

struct Field {
  std::string name;
  std::string value;
};

struct Head {
  std::string method;  // of a request
  std::string target;
  int status = 0;  // of a reply
  std::string reason;
  bool is_http_1_0 = false;  // HTTP/1.0
  std::vector<Field> fields;

  // Field names are given in lower case.
  [[nodiscard]] size_t count(std::string_view name) const;
  // The values of all fields with this name, joined by commas.
  [[nodiscard]] std::string value(std::string_view name) const;
  [[nodiscard]] bool lists(std::string_view name, std::string_view word) const;
  void remove(std::string_view name);
  void set(std::string name, std::string value);

  [[nodiscard]] std::string text() const;
};

// A message that must not be passed on. Its code is the HTTP status that says why.
class BadMessage : public Error {
 public:
  using Error::Error;
};

class MessageReader {
 public:
  enum class Kind { request, reply, reply_without_body };
  explicit MessageReader(Kind kind);
  MessageReader(MessageReader&& other) noexcept;
  ~MessageReader();

  // Consumes what it can from the front of `bytes`: first the head, and in later calls the body.
  // Returns the body bytes found. Throws BadMessage.
  std::string feed(std::string_view& bytes);
  // Call at EOF. Throws BadMessage unless EOF is a valid end of this message.
  void end();

  [[nodiscard]] bool has_head() const;
  [[nodiscard]] bool is_done() const;
  [[nodiscard]] Head& head();
  [[nodiscard]] bool is_chunked() const;
  [[nodiscard]] bool keeps_alive() const;

  // Frames a piece of the body as the head requires, and adds the final chunk once the message is
  // done.
  [[nodiscard]] std::string framed(std::string piece) const;

 private:
  std::string parse(std::string_view& bytes);

  struct Parsers;
  std::unique_ptr<Parsers> parsers_;
};

// One chunk of a chunked body, unless `piece` is empty, and after the last the end of the body.
std::string chunk_of(std::string_view piece, bool is_last);

std::string to_base64(std::string_view bytes);
std::optional<std::string> from_base64(std::string_view text);

}  // namespace cordon::gateway
