#include "gateway/secrets.h"

#include <algorithm>
#include <array>
#include <set>

#include "sys/text.h"

namespace cordon {
namespace {

// These steer the request, and have been checked as they are.
constexpr auto kUntouched = std::to_array<std::string_view>(
    {"host", "content-length", "transfer-encoding", "connection", "upgrade"});

std::string with_backslashes(std::string_view text, std::string_view special) {
  std::string result;
  for (const char letter : text) {
    if (special.find(letter) != std::string_view::npos) result += '\\';
    result += letter;
  }
  return result;
}

std::set<std::string> spellings(const std::string& value) {
  constexpr size_t kShortestSafe = 8;  // a shorter one would turn up by chance
  std::set<std::string> all = {value, escape_url(value), with_backslashes(value, "\"\\"),
                               with_backslashes(value, "\"\\/")};
  // Inside longer base64, it starts at one of three offsets, and its edges mix with its neighbours.
  for (size_t offset = 0; offset < 3; ++offset) {
    const size_t first = (offset * 8 + 5) / 6;
    const size_t end = (offset + value.size()) * 8 / 6;
    if (end < first + kShortestSafe) continue;
    all.insert(to_base64(std::string(offset, 'x') + value).substr(first, end - first));
  }
  return all;
}

}  // namespace

Secrets::Secrets(const std::vector<SecretUse>& uses, const std::vector<std::string>& values)
    : uses_(uses), values_(values) {
  for (size_t index = 0; index < uses.size(); ++index) {
    for (const std::string& text : spellings(values.at(index)))
      needles_.push_back(make_needle(text, uses[index].placeholder()));
  }
}

std::string Secrets::replace(const Destination& to, std::string_view text,
                             std::vector<const SecretUse*>& used) const {
  std::string result(text);
  for (size_t index = 0; index < uses_.size(); ++index) {
    if (!uses_[index].goes_to(to)) continue;
    const std::string placeholder = uses_[index].placeholder();
    for (size_t at = 0; (at = result.find(placeholder, at)) != std::string::npos;
         at += values_[index].size()) {
      result.replace(at, placeholder.size(), values_[index]);
      if (std::ranges::count(used, &uses_[index]) == 0) used.push_back(&uses_[index]);
    }
  }
  return result;
}

std::vector<const SecretUse*> Secrets::insert(const Destination& to, Head& request,
                                              std::vector<Needle>& needles) const {
  constexpr std::string_view kBasic = "basic ";
  std::vector<const SecretUse*> used;
  for (auto& [name, value] : request.fields) {
    if (std::ranges::count(kUntouched, lower_case(name)) > 0) continue;
    const std::optional<std::string> credentials =
        lower_case(value).starts_with(kBasic) ? from_base64(trim(value.substr(kBasic.size())))
                                              : std::nullopt;
    const std::string real = credentials ? replace(to, *credentials, used) : "";
    if (!credentials || real == *credentials) {
      value = replace(to, value, used);
      continue;
    }
    needles.push_back(make_needle(to_base64(real), to_base64(*credentials)));
    value = "Basic " + to_base64(real);
  }
  return used;
}

}  // namespace cordon
