#include "gateway/secrets.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <set>

#include "base/text.h"
#include "gateway/request_check.h"
#include "policy/placeholder.h"
#include "sys/debug_log.h"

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

std::optional<std::string> basic_credentials(const std::string& value) {
  constexpr std::string_view kBasic = "basic ";
  if (!lower_case(value.substr(0, kBasic.size())).starts_with(kBasic)) return std::nullopt;
  return from_base64(trim(value.substr(kBasic.size())));
}

bool holds_placeholder(const Secret& secret, std::string_view text) {
  return std::ranges::any_of(secret.placeholders, [&](const std::string& placeholder) {
    return text.find(placeholder) != std::string_view::npos;
  });
}

// Each pair of a query, with its name decoded.
std::vector<std::pair<std::string, std::string_view>> query_pairs(std::string_view target) {
  std::vector<std::pair<std::string, std::string_view>> pairs;
  if (target.find('?') == std::string_view::npos) return pairs;
  for (const std::string_view pair : split(target.substr(target.find('?') + 1), '&')) {
    if (const size_t equals = pair.find('='); equals != std::string_view::npos)
      pairs.emplace_back(policy::unescape_url(pair.substr(0, equals)), pair.substr(equals + 1));
  }
  return pairs;
}

}  // namespace

void add_needles(const std::string& value, std::string_view placeholder,
                 std::vector<Needle>& needles) {
  for (const std::string& text : encodings_of(value))
    needles.push_back(make_needle(text, placeholder));
}

Secrets::Secrets(const std::vector<policy::SecretUse>& uses,
                 const std::vector<std::string>& values) {
  for (size_t index = 0; index < uses.size(); ++index) {
    const std::string& name = uses[index].name;
    Secret& secret = secrets_.emplace_back(Secret{uses[index], values.at(index)});
    if (secret.use.is_login()) continue;
    secret.placeholders = {policy::placeholder_for(name, secret.value)};
    if (secret.placeholders[0] != policy::plain_placeholder(name))
      secret.placeholders.push_back(policy::plain_placeholder(name));
  }
  make_needles();
}

void Secrets::make_needles() {
  std::vector<Needle> needles;
  for (const Secret& secret : secrets_) {
    if (secret.use.is_login()) continue;
    add_needles(secret.value, secret.placeholders[0], needles);
    for (const std::string& value : secret.earlier_values)
      add_needles(value, secret.placeholders[0], needles);
  }
  needles_ = std::make_shared<NeedleSet>(std::move(needles));
}

// An earlier value may stay valid for a while, so replies are scrubbed of the last few too.
void Secrets::renew(Secret& secret, std::string value) {
  constexpr size_t kMaxEarlierValues = 8;
  secret.fetched = Clock::now();
  secret.has_been_refetched = true;
  if (value.empty() || value == secret.value) return;
  conceal_from_debug_log(value);
  if (secret.earlier_values.size() == kMaxEarlierValues)
    secret.earlier_values.erase(secret.earlier_values.begin());
  secret.earlier_values.push_back(std::exchange(secret.value, std::move(value)));
  make_needles();
}

std::string Secrets::replace(std::string_view text, std::string_view parameter,
                             Insertion& insertion) const {
  std::string result(text);
  for (const Secret& secret : secrets_) {
    const policy::SecretUse& use = secret.use;
    const bool may_go_here = parameter.empty()
                                 ? !use.signs_for_aws
                                 : std::ranges::count(use.query_parameters, parameter) > 0;
    if (!may_go_here || !use.goes_in(insertion.to, insertion.request)) continue;
    const std::string before = result;
    if (use.is_login()) result = TokenSeal(secret.value).unseal(result, insertion.unsealed);
    for (const std::string& placeholder : secret.placeholders) {
      for (size_t at = 0; (at = result.find(placeholder, at)) != std::string::npos;
           at += secret.value.size())
        result.replace(at, placeholder.size(), secret.value);
    }
    if (result != before && std::ranges::count(insertion.used, &use) == 0)
      insertion.used.push_back(&use);
  }
  return result;
}

void Secrets::insert_in_query(Head& request, Insertion& insertion) const {
  std::string target;
  const char* done = request.target.data();
  for (const auto& [name, written] : query_pairs(request.target)) {
    const std::string value = policy::unescape_url(written);
    const std::string real = name.empty() ? value : replace(value, name, insertion);
    if (real == value) continue;
    target.append(done, written.begin()).append(policy::escape_url(real));
    done = written.data() + written.size();
  }
  if (!target.empty())
    request.target = target.append(done, request.target.c_str() + request.target.size());
}

std::vector<const policy::SecretUse*> Secrets::insert(const policy::Destination& to, Head& request,
                                                      std::vector<Needle>& needles) const {
  Insertion insertion{to, unambiguous_request(request)};
  for (auto& [name, value] : request.fields) {
    if (is_untouched(name)) continue;
    const std::optional<std::string> credentials = basic_credentials(value);
    const std::string real = credentials ? replace(*credentials, "", insertion) : "";
    if (!credentials || real == *credentials) {
      value = replace(value, "", insertion);
      continue;
    }
    needles.push_back(make_needle(to_base64(real), to_base64(*credentials)));
    value = "Basic " + to_base64(real);
  }
  insert_in_query(request, insertion);
  for (const std::string& token : insertion.unsealed) add_needles(token, "cordon-login", needles);
  return std::move(insertion.used);
}

std::vector<policy::Denial> Secrets::find_unswapped(const policy::Destination& to,
                                                    const Head& request) const {
  std::vector<policy::Denial> found;
  for (const Secret& secret : secrets_) {
    const policy::SecretUse& use = secret.use;
    const auto in_field = [&](const Field& field) {
      return holds_placeholder(secret, basic_credentials(field.value).value_or(field.value));
    };
    const auto pairs = query_pairs(request.target);
    const auto pair = std::ranges::find_if(
        pairs, [&](const auto& each) { return holds_placeholder(secret, each.second); });
    if (pair == pairs.end() && std::ranges::none_of(request.fields, in_field)) continue;
    policy::Denial& why =
        found.emplace_back(policy::Denial{"the request has the placeholder of " + use.name});
    if (!use.goes_to(to)) {
      why = {why.reason + ", which is for other hosts", "--secret",
             fmt::format("{}@{}", use.name, to.port == 443 ? to.host.text() : to.text())};
    } else if (!use.goes_in(to, unambiguous_request(request))) {
      why.reason += ", which is not for this method or path";
    } else if (pair != pairs.end()) {
      why = {why.reason + " in its query", "--secret-in",
             fmt::format("{}=query:{}", use.name, pair->first)};
    } else {
      why.reason += " in a header that gets no secret";
    }
  }
  return found;
}

std::optional<TokenRequest> Secrets::as_token_request(const policy::Destination& to,
                                                      const Head& request) const {
  for (const Secret& secret : secrets_) {
    for (const policy::Rule& rule : secret.use.issuers) {
      if (!rule.opens(to)) continue;
      const std::optional<policy::Request> plain = unambiguous_request(request);
      if (!plain || rule.catches(*plain))
        return TokenRequest{&secret.use, TokenSeal(secret.value), plain && rule.admits(*plain)};
    }
  }
  return std::nullopt;
}

}  // namespace cordon::gateway
