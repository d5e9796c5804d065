#include "plan/layers/found_secrets.h"

#include <algorithm>

#include "base/error.h"
#include "policy/placeholder.h"
#include "policy/settings.h"

namespace cordon::plan {
namespace {

// Empty if a rule cannot express the URL's path.
std::vector<policy::Rule> requests_for(const FoundSecret& secret) {
  const std::string& whole = secret.url.path;
  const std::optional<policy::RequestPath> path =
      policy::parse_request_path(whole.substr(0, whole.find_first_of("?#")));
  if (!path || path->normal.find('*') != std::string::npos) return {};
  std::string start = fmt::format("{}{}{}", secret.is_read_only ? "GET,HEAD " : "",
                                  secret.url.destination.text(), path->normal);
  if (start.ends_with('/')) start.pop_back();
  std::vector<policy::Rule> rules = {policy::parse_rule(start + "/**")};
  if (path->normal != "/") rules.push_back(policy::parse_rule(start));
  return rules;
}

}  // namespace

std::string add_found_secret(const FoundSecret& secret, const Ceiling& ceiling,
                             policy::Policy& policy) {
  policy::NetworkPolicy& network = policy.network;
  const policy::Destination& to = secret.url.destination;
  const policy::Assignment use = policy::assignment_of(
      "secret", fmt::format("{}@{}", secret.name, to.port == 443 ? to.host.text() : to.text()));
  std::vector<policy::Rule> requests = requests_for(secret);
  const bool fits_header =
      !secret.value.empty() && std::ranges::none_of(secret.value, [](char byte) {
        return static_cast<unsigned char>(byte) < ' ' || byte == 0x7f;
      });
  const auto taken = network.secret_sources.find(secret.name);
  const bool is_free =
      taken != network.secret_sources.end()
          ? taken->second.value == secret.value
          : std::ranges::count(network.secrets, secret.name, &policy::SecretUse::name) == 0;
  if (!ceiling.admits(use)) {
    policy.notices.push_back(
        fmt::format("the credential for {} in {} is left out, as {} forbids it", to.host.text(),
                    secret.origin, kCeilingFile));
  } else if (requests.empty() || !fits_header) {
    policy.notices.push_back(
        fmt::format("the credential for {} in {} is left out, as it or its URL is malformed",
                    to.host.text(), secret.origin));
  } else if (is_free) {  // otherwise the user has given a secret of this name, which wins
    policy::add_secret_use(network.secrets, use.value);
    std::ranges::move(
        requests,
        std::back_inserter(
            std::ranges::find(network.secrets, secret.name, &policy::SecretUse::name)->requests));
    network.secret_sources[secret.name] = {policy::SecretSource::Kind::found, secret.origin,
                                           secret.value};
  }
  return policy::placeholder_for(secret.name, secret.value);
}

}  // namespace cordon::plan
