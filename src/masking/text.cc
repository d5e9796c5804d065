#include "masking/text.h"

#include "base/text.h"

namespace cordon::masking {
namespace {

constexpr std::string_view kMaskInText = "cordon-masked";

// `parts` point into `text`, in their order.
std::string with_parts_masked(std::string_view text, const std::vector<std::string_view>& parts) {
  std::string masked;
  const char* done = text.data();
  for (const std::string_view part : parts) {
    if (part.data() >= done) masked.append(done, part.data()).append(kMaskInText);
    done = std::max(done, part.data() + part.size());
  }
  return masked.append(done, text.data() + text.size());
}

// The password of "scheme://user:password@host", for the "://" at the start of `rest`.
std::string_view password_in_url(std::string_view rest) {
  take(rest, 3);
  std::string_view authority = take_until(rest, " \t\r\n/\"'`<>");
  const size_t at_sign = authority.rfind('@');
  if (at_sign == kNowhere) return {};
  authority = authority.substr(0, at_sign);
  take_until(authority, ":");
  take(authority, 1);
  return has_char(authority, "${") ? std::string_view() : authority;
}

}  // namespace

std::string mask_in_value(std::string_view value, Suspicion suspicion) {
  Finder finder(value);
  finder.mark_in_text(value, suspicion);
  std::vector<std::string_view> parts;
  for (const Secret& secret : finder.finish()) parts.push_back(secret.value);
  return with_parts_masked(value, parts);
}

std::string mask_in_prose(std::string_view text) {
  constexpr size_t kShortestToken = 16;
  const auto is_in_word = [](char letter) { return is_alnum(letter) || is_in(letter, "_-.+/~"); };
  std::vector<std::string_view> parts;
  std::string_view previous;
  for (std::string_view rest = text; !rest.empty();) {
    if (!is_in_word(rest[0])) {
      const std::string_view password = rest.starts_with("://") ? password_in_url(rest) : "";
      if (!password.empty()) parts.push_back(password);
      if (!is_in(rest[0], " \t:=\"'`")) previous = {};
      take(rest, 1);
      continue;
    }
    const std::string_view word =
        take(rest, std::ranges::find_if_not(rest, is_in_word) - rest.begin());
    if (word.size() >= kShortestToken &&
        (is_known_token(word) ||
         ((previous == "Bearer" || is_secret_name(previous)) && looks_like_token(word))))
      parts.push_back(word);
    previous = word;
  }
  return with_parts_masked(text, parts);
}

}  // namespace cordon::masking
