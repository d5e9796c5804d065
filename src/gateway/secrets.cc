#include "gateway/secrets.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <set>

#include "base/text.h"
#include "gateway/request_check.h"
#include "policy/placeholder.h"

namespace cordon::gateway {
namespace {

// Name prefixes of headers that never get a secret. They either control the request and have
// already been checked, or carry no credentials and are often echoed by servers.
constexpr auto kUntouched = std::to_array<std::string_view>(
    {"host", "content-", "transfer-encoding", "connection", "upgrade", "accept", "access-control-",
     "origin", "referer", "user-agent", "range", "if-", "via", "forwarded", "x-forwarded-",
     "x-request-id", "x-correlation-id"});

bool is_untouched(const std::string& name) {
  return std::ranges::any_of(kUntouched,
                             [&](auto start) { return lower_case(name).starts_with(start); });
}

std::string escaped(std::string_view text, std::string_view spared, const char* form) {
  std::string result;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool stays = std::isalnum(byte) != 0 || spared.find(letter) != std::string_view::npos;
    result += stays ? std::string(1, letter) : fmt::format(fmt::runtime(form), byte, letter);
  }
  return result;
}

std::set<std::string> encodings_of(const std::string& value) {
  constexpr size_t kShortestBase64 = 8;  // a shorter one would turn up by chance
  constexpr size_t kShortestPart = 16;   // a part must be too long to guess
  std::set<std::string> all = {value, escaped(value, "!#$%&'()*+,-.:;<=>?@[]^_`{|}~ /", "\\{1}"),
                               escaped(value, "!#$%&'()*+,-.:;<=>?@[]^_`{|}~ ", "\\{1}")};
  for (const char* form : {"%{0:02X}", "%{0:02x}", "\\u{0:04X}", "\\u{0:04x}"}) {
    for (const char* spared : {"-._~", "-._~/", "-._~/=", "-._~/+"})
      all.insert(escaped(value, spared, form));
  }
  // Every escaping scheme leaves runs of letters and digits unchanged.
  const std::string runs = escaped(value, "", " ");
  for (const std::string_view run : split(runs, ' ')) {
    if (run.size() >= kShortestPart) all.emplace(run);
  }
  // Inside a longer base64 text, the secret has one of three alignments, and its first and last
  // characters depend on the neighbouring bytes.
  for (size_t offset = 0; offset < 3; ++offset) {
    const size_t first = (offset * 8 + 5) / 6;
    const size_t end = (offset + value.size()) * 8 / 6;
    if (end < first + kShortestBase64) continue;
    std::string text = to_base64(std::string(offset, 'x') + value).substr(first, end - first);
    all.insert(text);
    std::ranges::replace(text, '+', '-');
    std::ranges::replace(text, '/', '_');
    all.insert(text);
  }
  return all;
}

}  // namespace

void add_needles(const std::string& value, std::string_view placeholder,
                 std::vector<Needle>& needles) {
  for (const std::string& text : encodings_of(value))
    needles.push_back(make_needle(text, placeholder));
  // A longer match overwrites the parts of it that matched before.
  std::ranges::stable_sort(needles, {}, [](const Needle& needle) { return needle.text.size(); });
}

Secrets::Secrets(const std::vector<policy::SecretUse>& uses, const std::vector<std::string>& values)
    : uses_(uses), values_(values) {
  for (size_t index = 0; index < uses.size(); ++index) {
    if (uses[index].is_login()) continue;
    add_needles(values.at(index), policy::placeholder_for(uses[index].name, values[index]),
                needles_);
  }
}

std::string Secrets::replace(std::string_view text, Insertion& insertion) const {
  std::string result(text);
  for (size_t index = 0; index < uses_.size(); ++index) {
    const policy::SecretUse& use = uses_[index];
    if (!use.goes_in(insertion.to, insertion.request)) continue;
    const std::string before = result;
    if (use.is_login()) {
      result = TokenSeal(values_[index]).unseal(result, insertion.unsealed);
    } else {
      for (const std::string& placeholder : {policy::plain_placeholder(use.name),
                                             policy::placeholder_for(use.name, values_[index])}) {
        for (size_t at = 0; (at = result.find(placeholder, at)) != std::string::npos;
             at += values_[index].size())
          result.replace(at, placeholder.size(), values_[index]);
      }
    }
    if (result != before && std::ranges::count(insertion.used, &use) == 0)
      insertion.used.push_back(&use);
  }
  return result;
}

std::vector<const policy::SecretUse*> Secrets::insert(const policy::Destination& to, Head& request,
                                                      std::vector<Needle>& needles) const {
  constexpr std::string_view kBasic = "basic ";
  Insertion insertion{to, unambiguous_request(request)};
  for (auto& [name, value] : request.fields) {
    if (is_untouched(name)) continue;
    const std::optional<std::string> credentials =
        lower_case(value).starts_with(kBasic) ? from_base64(trim(value.substr(kBasic.size())))
                                              : std::nullopt;
    const std::string real = credentials ? replace(*credentials, insertion) : "";
    if (!credentials || real == *credentials) {
      value = replace(value, insertion);
      continue;
    }
    needles.push_back(make_needle(to_base64(real), to_base64(*credentials)));
    value = "Basic " + to_base64(real);
  }
  for (const std::string& token : insertion.unsealed) add_needles(token, "cordon-login", needles);
  return std::move(insertion.used);
}

std::optional<TokenRequest> Secrets::as_token_request(const policy::Destination& to,
                                                      const Head& request) const {
  const std::optional<policy::Request> plain = unambiguous_request(request);
  for (size_t index = 0; index < uses_.size(); ++index) {
    for (const policy::Rule& rule : uses_[index].issuers) {
      if (rule.opens(to) && (!plain || rule.catches(*plain)))
        return TokenRequest{&uses_[index], TokenSeal(values_[index]), plain && rule.admits(*plain)};
    }
  }
  return std::nullopt;
}

}  // namespace cordon::gateway
