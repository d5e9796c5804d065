// Normalises the byte order marks and line endings that editors put in text files.
#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace cordon::policy {

// Git's files need only this step, because a lone carriage return or a NUL byte is valid in them.
inline std::string_view without_byte_order_mark(std::string_view content) {
  return content.substr(content.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

// The content without a byte order mark, and with every kind of line end as "\n".
inline std::string plain_text(std::string_view content, std::string_view file_name) {
  if (content.find('\0') != std::string_view::npos) {
    fail("{} holds NUL bytes, as UTF-16 does; save it as UTF-8", file_name);
  }
  content = without_byte_order_mark(content);
  std::string text;
  for (size_t at = 0; at < content.size(); ++at) {
    if (content.substr(at, 2) == "\r\n") ++at;
    text += content[at] == '\r' ? '\n' : content[at];
  }
  return text;
}

}  // namespace cordon::policy
