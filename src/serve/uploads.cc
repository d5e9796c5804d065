#include "serve/uploads.h"

#include <zlib.h>

#include <memory>

#include "base/text.h"
#include "serve/exchange.h"

namespace cordon::serve {
namespace {

class Inflater {
 public:
  Inflater(PieceSource packed, uint64_t limit) : packed_(std::move(packed)), limit_(limit) {
    if (inflateInit2(&stream_, MAX_WBITS + 16) != Z_OK) fail("cannot set gzip up");
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  std::string read() {
    std::string plain(64 << 10, '\0');
    stream_.next_out = reinterpret_cast<Bytef*>(plain.data());
    stream_.avail_out = plain.size();
    while (stream_.avail_out == plain.size() && has_input()) {
      // A gzip stream may have several members.
      if (std::exchange(is_at_end_, false)) inflateReset(&stream_);
      const int result = inflate(&stream_, Z_NO_FLUSH);
      if (result != Z_OK && result != Z_STREAM_END) refuse(400, "the body is not valid gzip");
      is_at_end_ = result == Z_STREAM_END;
    }
    plain.resize(plain.size() - stream_.avail_out);
    size_ += plain.size();
    if (size_ > limit_) refuse(413, "unpacked, the body is over the limit of {} bytes", limit_);
    return plain;
  }

 private:
  bool has_input() {
    if (stream_.avail_in > 0) return true;
    input_ = packed_();
    stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
    stream_.avail_in = input_.size();
    if (input_.empty() && !is_at_end_) refuse(400, "the gzip data is cut short");
    return !input_.empty();
  }

  PieceSource packed_;
  uint64_t limit_;
  uint64_t size_ = 0;
  z_stream stream_{};
  std::string input_;
  bool is_at_end_ = false;
};

// Returns the value of a header's `; name=...` parameter. Browsers and Node percent-encode only the
// double quote, CR and LF in it.
std::string parameter_in(std::string_view text, std::string_view name) {
  std::string key;
  std::string value;
  bool is_quoted = false;
  bool is_value = false;
  for (size_t at = 0; at <= text.size(); ++at) {
    if (at == text.size() || (text[at] == ';' && !is_quoted)) {
      if (lower_case(trim(key)) == name) return value;
      key = value = "";
      is_value = false;
    } else if (!is_value) {
      is_value = text[at] == '=';
      if (!is_value) key += text[at];
    } else if (text[at] == '"') {
      is_quoted = !is_quoted;
    } else if (const auto code = text.substr(at, 3);
               code == "%22" || code == "%0A" || code == "%0D") {
      value += policy::unescape_url(code);
      at += 2;
    } else {
      value += text[at];
    }
  }
  return "";
}

}  // namespace

PieceSource gunzip(PieceSource packed, uint64_t limit) {
  return [inflater = std::make_shared<Inflater>(std::move(packed), limit)] {
    return inflater->read();
  };
}

Form::Form(std::string_view content_type, PieceSource source)
    : source_(std::move(source)), boundary_("\r\n--" + parameter_in(content_type, "boundary")) {
  if (boundary_.size() == 4 || boundary_.size() > 100) refuse(400, "the form has no boundary");
}

void Form::fill() {
  const std::string piece = source_();
  if (piece.empty()) refuse(400, "the form is cut short");
  unread_ += piece;
}

std::string Form::read() {
  for (;; fill()) {
    size_t size = unread_.find(boundary_);
    if (size == 0) return "";
    // The last bytes may be the start of a boundary.
    if (size == std::string::npos)
      size = unread_.size() - std::min(unread_.size(), boundary_.size());
    if (size == 0) continue;
    std::string piece = unread_.substr(0, size);
    unread_.erase(0, size);
    return piece;
  }
}

bool Form::next_file(std::string& name) {
  constexpr size_t kMaxFieldHead = 16 << 10;
  for (;;) {
    while (!read().empty()) {
    }
    while (unread_.size() < boundary_.size() + 2) fill();
    if (unread_.compare(boundary_.size(), 2, "--") == 0) return false;
    size_t end = 0;
    for (; (end = unread_.find("\r\n\r\n")) == std::string::npos; fill()) {
      if (unread_.size() > kMaxFieldHead) refuse(400, "a field of the form has too long a head");
    }
    const std::string head = unread_.substr(0, end);
    unread_.erase(0, end + 4);
    for (const std::string_view line : split(head, '\n')) {
      if (!lower_case(line).starts_with("content-disposition:") ||
          parameter_in(trim(line), "name") != "file")
        continue;
      name = parameter_in(trim(line), "filename");
      return true;
    }
  }
}

}  // namespace cordon::serve
