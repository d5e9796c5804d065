#include "plan/host/registries/registries.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "masking/words.h"
#include "policy/placeholder.h"
#include "policy/request_path.h"

namespace cordon::plan {
namespace {

// The same in every run, as tools store the placeholder.
std::string secret_name_for(const Registries::Scope& scope, size_t number) {
  return as_variable_name(fmt::format(
      "REGISTRY_{}_{}", scope.urls.front().destination.host.text(),
      sha256_hex(fmt::format("{} {} {}", scope.origin, scope.urls.front().text(), number))
          .substr(0, 6)));
}

std::string escaped_for_url(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    escaped += masking::is_alnum_or({&letter, 1}, "-._~")
                   ? std::string(1, letter)
                   : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return escaped;
}

}  // namespace

RegistryLogin RegistryLogin::parse(std::string_view text) {
  const size_t colon = std::min(text.find(':'), text.size());
  return {std::string(text.substr(0, colon)),
          std::string(text.substr(std::min(colon + 1, text.size())))};
}

std::string as_variable_name(std::string name) {
  for (char& letter : name) {
    const auto byte = static_cast<unsigned char>(letter);
    letter = std::isalnum(byte) != 0 ? static_cast<char>(std::toupper(byte)) : '_';
  }
  return name;
}

RegistryLogin login_in(const policy::Url& url) {
  const RegistryLogin escaped = RegistryLogin::parse(url.user);
  return {policy::unescape_url(escaped.user), policy::unescape_url(escaped.password)};
}

policy::Url beside_index(policy::Url index) {
  if (index.path.ends_with('/')) index.path.pop_back();
  if (masking::ends_with_any(index.path, {"/simple", "/+simple", "/index"}))
    index.path.resize(index.path.rfind('/'));
  index.path += '/';
  return index;
}

std::optional<policy::Url> Registries::add(const std::string& written) {
  std::optional<policy::Url> url = policy::parse_url(trim(expand_variables_in_url(written)));
  if (!url) return url;
  url->path.resize(std::min(url->path.size(), url->path.find_first_of("?#")));
  // An @ there is most likely the end of a password with an unescaped slash.
  const size_t at = url->path.find('@');
  if ((at != std::string::npos && url->path[at - 1] != '/' && url->user.empty() &&
       !url->destination.is_web_port()) ||
      std::ranges::any_of(split(url->path, '/'), masking::is_known_token)) {
    user.notices.emplace_back("a registry is left out, as the path in its URL holds a credential");
    return std::nullopt;
  }
  add_host(url->destination);
  return url;
}

void Registries::add_host(const policy::Destination& host) {
  if (std::ranges::count(found_.hosts, host) == 0) found_.hosts.push_back(host);
}

std::string Registries::token(const Scope& scope, const std::string& value) {
  if (value.empty() || scope.urls.empty()) return "";
  const policy::Destination& to = scope.urls.front().destination;
  if (is_on_loopback(to.host)) {
    user.notices.push_back(
        fmt::format("the credential for {} in {} is left out, as a host port passes no secret",
                    to.text(), scope.origin));
    return "";
  }
  std::string name;
  const auto is_taken = [&](const RegistrySecret& each) {
    return each.name == name && each.value != value;
  };
  for (size_t number = 0; name.empty() || std::ranges::any_of(found_.secrets, is_taken); ++number)
    name = secret_name_for(scope, number);
  for (const policy::Url& url : scope.urls)
    found_.secrets.push_back({name, value, scope.origin, url});
  const bool is_secret = std::ranges::count(network_.secrets, name, &policy::SecretUse::name) > 0;
  return is_secret ? policy::plain_placeholder(name) : "";
}

// Some servers take the token as the user's name.
RegistryLogin Registries::login(const Scope& scope, const RegistryLogin& real) {
  const bool hides_user =
      real.password.empty() || real.user == real.password || masking::looks_like_token(real.user);
  RegistryLogin inside{hides_user ? token(scope, real.user) : real.user,
                       token(scope, real.password)};
  return inside.password.empty() && !real.password.empty() ? RegistryLogin() : inside;
}

// The `default` entry is not used: it would send a password to any host.
RegistryLogin Registries::netrc_login(const policy::Host& host) {
  const std::string text = user.read(user.locate("$NETRC|~/.netrc").path);
  RegistryLogin found;
  bool is_its_entry = false;
  for (std::string_view rest = text, word; !(word = masking::take_word(rest)).empty();) {
    if (word.starts_with('#')) {
      masking::take_until(rest, "\n");
    } else if (word == "machine" || word == "default") {
      if (is_its_entry) break;
      is_its_entry = word == "machine" && lower_case(masking::take_word(rest)) == host.text();
    } else if (word == "login" || word == "password") {
      masking::take_while(rest, masking::kBlanks);
      const bool is_quoted = !masking::take(rest, rest.starts_with('"') ? 1 : 0).empty();
      const std::string_view value = masking::take_until(rest, is_quoted ? "\"" : masking::kBlanks);
      if (is_its_entry) (word == "login" ? found.user : found.password) = value;
    }
  }
  return found;
}

std::string Registries::add_with_login(const std::string& written, const std::string& origin,
                                       RegistryLogin real) {
  const std::optional<policy::Url> url = add(written);
  if (!url) return "";
  Scope scope{origin, {beside_index(*url)}};
  if (!url->user.empty()) real = login_in(*url);
  if (real.password.empty()) {
    RegistryLogin stored = netrc_login(url->destination.host);
    if (!stored.empty() && (real.user.empty() || real.user == stored.user)) {
      real = std::move(stored);
      scope.origin = "~/.netrc";
    }
  }
  const RegistryLogin inside = login(scope, real);
  std::string text = url->text();
  if (inside.empty()) return text;
  return text.insert(text.find("://") + 3,
                     fmt::format("{}:{}@", escaped_for_url(inside.user), inside.password));
}

void Registries::write(std::string path, std::string text) {
  if (!text.empty()) found_.settings.push_back({std::move(path), std::move(text)});
}

Mirrors Registries::finish() {
  found_.files = std::move(user.files);
  for (std::string& notice : user.notices) {
    if (std::ranges::count(found_.notices, notice) == 0)
      found_.notices.push_back(std::move(notice));
  }
  return std::move(found_);
}

}  // namespace cordon::plan
