// The validated name of an image in the store.
#pragma once

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/path.h"

namespace cordon::policy {

class ImageName {
 public:
  // A name without a tag or a digest gets the tag "latest".
  explicit ImageName(std::string_view text) : text_(text) {
    const auto is_plain = [](unsigned char letter) {
      return letter < 0x80 && std::isalnum(letter) != 0;
    };
    const auto is_allowed = [&](char letter) {
      return is_plain(letter) || std::string_view("._-:/@").find(letter) != std::string_view::npos;
    };
    if (text.empty() || text.size() > 240 || !is_plain(text.front()) || !is_plain(text.back()) ||
        !std::ranges::all_of(text, is_allowed)) {
      fail("'{}' is not an image's name, such as debian:12 or registry.example.com/team/tools",
           text);
    }
    if (base_name(text).find(':') == std::string_view::npos) text_ += ":latest";
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
};

}  // namespace cordon::policy
