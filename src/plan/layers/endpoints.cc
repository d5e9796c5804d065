#include "plan/layers/endpoints.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/host/variable_files.h"
#include "policy/address_kind.h"
#include "policy/settings.h"
#include "sys/process.h"

namespace cordon::plan {
namespace {

bool is_endpoint(const policy::Assignment& assignment) { return assignment.option() == "endpoint"; }

// The precedence: 0 for settings and profiles, 1 for policy files, 2 for flags.
int layer_of(const policy::Assignment& assignment) {
  if (assignment.is_inherited) return 0;
  return assignment.origin.empty() ? 2 : 1;
}

bool is_true(std::string_view text) {
  const std::string word = lower_case(text);
  return word == "1" || word == "true" || word == "yes" || word == "on";
}

bool is_host_loopback(const policy::Host& host) {
  if (host.is_name()) return policy::is_subdomain("x." + host.name, "localhost");
  return policy::kind_of(host.address) == policy::AddressKind::loopback ||
         host.address == Address::v4(0);
}

// No message repeats the value, which may hold a password.
policy::Url parse_endpoint_url(const std::string& variable, const std::string& text) {
  const std::optional<policy::Url> url = policy::parse_url(text);
  if (!url || printable(text) != text || text.find_first_of(" \\") != std::string::npos)
    fail("{} is not of the form http[s]://HOST[:PORT][/PATH]; correct it, or unset it", variable);
  if (!url->user.empty())
    fail("{} holds a user name or a password, which would enter the sandbox; use --secret for that",
         variable);
  const policy::Host& host = url->destination.host;
  const policy::AddressKind kind = policy::kind_of(host.address);
  if (!host.is_name() && !is_host_loopback(host) &&
      (kind == policy::AddressKind::metadata || kind == policy::AddressKind::reserved))
    fail("{} names {}, {}, which cannot be an endpoint", variable, host.text(),
         policy::describe(kind));
  return *url;
}

// Inside, "localhost" is the sandbox's own, and only an address rule leads to the host's loopback.
std::string with_loopback_address(const std::string& variable, const std::string& text,
                                  policy::Url& url) {
  policy::Host& host = url.destination.host;
  if (!host.is_name() && host.address != Address::v4(0)) return text;
  if (url.is_secure) {
    fail(
        "{} names {} with https, and inside that is the sandbox's own; use 127.0.0.1, or a name "
        "that you give with --add-host NAME=127.0.0.1",
        variable, host.text());
  }
  host = {"", kLoopback4};
  if (!text.ends_with('/') && url.path == "/") url.path.clear();
  return url.text();
}

}  // namespace

Endpoints::Endpoints(const Ceiling& ceiling, const Place& place, const policy::Policy& policy,
                     const std::vector<policy::Assignment>& forbidden)
    : ceiling_(ceiling) {
  if (std::ranges::none_of(policy.assignments, is_endpoint) &&
      std::ranges::none_of(forbidden, is_endpoint))
    return;
  read_variables(policy, place);
  // Dropping a forbidden endpoint, like any other setting, would send its keys to the replaced
  // hosts.
  for (const policy::Assignment& setting : forbidden) {
    if (const auto redirect = is_endpoint(setting) ? resolve(setting, policy) : std::nullopt)
      fail("{} is set, but {} forbids {}", redirect->variable, kCeilingFile, setting.text());
  }
  for (const policy::Assignment& setting : policy.assignments) {
    if (auto redirect = is_endpoint(setting) ? resolve(setting, policy) : std::nullopt)
      redirects_.push_back(std::move(*redirect));
  }
}

// In the order of plan_environment, so that a later value wins.
void Endpoints::read_variables(const policy::Policy& policy, const Place& place) {
  const auto add = [this](std::span<const policy::Variable> variables) {
    for (const policy::Variable& each : variables) {
      if (each.value) {
        given_[each.name] = *each.value;
      } else if (!environment_value(each.name.c_str()).empty()) {
        given_.erase(each.name);
      }
    }
  };
  const auto add_files = [&](std::span<const std::string> files) {
    for (const std::string& file : files) {
      const std::vector<policy::Variable> variables = read_variable_file(file, place);
      const std::string path = absolute_path(file, place.current_directory, place.caller.home.path);
      if (!is_untrusted(resolve_path(path).path, place)) {
        add(variables);
        continue;
      }
      for (const policy::Variable& each : variables) {
        if (each.value) untrusted_[each.name] = {std::string(trim(*each.value)), file};
      }
    }
  };
  add_files(std::span(policy.variable_files).first(policy.early_variable_files));
  add(std::span(policy.variables).first(policy.early_variables));
  add_files(std::span(policy.variable_files).subspan(policy.early_variable_files));
  add(std::span(policy.variables).subspan(policy.early_variables));
}

// An untrusted file counts only if the user has set no value, so it cannot undo a redirect.
Endpoints::Value Endpoints::value_of(const std::string& name) const {
  if (given_.contains(name)) return {std::string(trim(given_.at(name)))};
  const std::string own(trim(environment_value(name.c_str())));
  return own.empty() && untrusted_.contains(name) ? untrusted_.at(name) : Value{own};
}

std::optional<Endpoints::Redirect> Endpoints::resolve(const policy::Assignment& setting,
                                                      const policy::Policy& policy) const {
  Redirect redirect{setting, policy::parse_endpoint(setting.value)};
  const policy::ApiEndpoint& endpoint = redirect.endpoint;
  if (!endpoint.condition.empty() && !is_true(value_of(endpoint.condition).text))
    return std::nullopt;
  Value value;
  for (const std::string& name : endpoint.variables) {
    Value next = value_of(name);
    const bool is_better =
        value.text.empty() || (!value.untrusted_file.empty() && next.untrusted_file.empty());
    if (next.text.empty() || !is_better) continue;
    value = std::move(next);
    redirect.variable = name;
  }
  const std::string hosts = join_strings(endpoint.hosts, ", ");
  if (value.text.empty()) {
    if (endpoint.condition.empty()) return std::nullopt;
    redirect.variable = endpoint.condition;
    redirect.notice = fmt::format(
        "{} is set, which closes {}; set {}, or give that provider's host and key with --allow and "
        "--secret",
        endpoint.condition, hosts, endpoint.variables.front());
    return redirect;
  }
  if (!value.untrusted_file.empty()) {
    redirect.notice = fmt::format(
        "{0} is set by {1}, which a clone or a sandbox can write, so it closes {2} but gets no "
        "rule and "
        "no "
        "secret; if you trust its URL, pass it with --env {0}=URL",
        redirect.variable, value.untrusted_file, hosts);
    return redirect;
  }
  policy::Url url = parse_endpoint_url(redirect.variable, value.text);
  redirect.url = value.text;
  if (is_host_loopback(url.destination.host)) {
    // A --host-port is relayed unmodified, so no secret can be injected there.
    if (std::ranges::count(policy.network.host_ports, url.destination.port) > 0) return redirect;
    redirect.url = with_loopback_address(redirect.variable, value.text, url);
  }
  redirect.to = url.destination;
  // Setting the variable to the default URL replaces nothing.
  if (url.destination.port == 443 &&
      std::ranges::count(endpoint.hosts, url.destination.host.name) > 0) {
    redirect.endpoint.hosts.clear();
    redirect.to.reset();
  }
  return redirect;
}

// A rule or secret from a later layer that names the host explicitly is kept.
bool Endpoints::Redirect::replaces(const policy::HostPattern& target,
                                   const policy::Assignment& source) const {
  return target.kind == policy::HostPattern::Kind::name && layer_of(source) <= layer_of(setting) &&
         std::ranges::count(endpoint.hosts, target.name) > 0;
}

void Endpoints::apply(policy::Policy& policy, std::vector<policy::Assignment>& forbidden) const {
  if (redirects_.empty()) return;
  replace_rules(policy, forbidden);
  move_secrets(policy, forbidden);
  pass_urls(policy);
  for (const Redirect& redirect : redirects_) {
    if (!redirect.notice.empty()) policy.notices.push_back(redirect.notice);
  }
}

void Endpoints::replace_rules(policy::Policy& policy,
                              std::vector<policy::Assignment>& forbidden) const {
  std::vector<policy::Rule> allowed;
  for (const policy::Assignment& source : policy.assignments) {
    if (source.option() != "allow") continue;
    policy::RuleList list;
    list.add(source.value);
    std::ranges::copy_if(list.rules, std::back_inserter(allowed), [&](const policy::Rule& rule) {
      return std::ranges::none_of(
          redirects_, [&](const Redirect& each) { return each.replaces(rule.target, source); });
    });
  }
  for (const Redirect& redirect : redirects_) {
    if (!redirect.to) continue;
    std::vector<policy::Assignment> grants = {policy::assignment_of("allow", redirect.to->text())};
    if (is_host_loopback(redirect.to->host))
      grants.push_back(policy::assignment_of("host-port", std::to_string(redirect.to->port)));
    const auto refused =
        std::ranges::find_if(grants, [this](const auto& each) { return !ceiling_.admits(each); });
    if (refused != grants.end()) {
      forbidden.push_back(*refused);
      continue;
    }
    policy::Rule& rule = allowed.emplace_back(policy::parse_rule(redirect.to->text()));
    rule.preset = redirect.variable;
    rule.may_be_private = true;
  }
  // A deny rule also wins over a wildcard, --ask and --network public.
  for (const Redirect& redirect : redirects_) {
    for (const std::string& host : redirect.endpoint.hosts) {
      const auto names_it = [&](const policy::Rule& rule) {
        return rule.target.kind == policy::HostPattern::Kind::name && rule.target.name == host;
      };
      if (std::ranges::none_of(allowed, names_it))
        policy.network.deny.rules.emplace_back(policy::parse_rule(host)).preset = redirect.variable;
    }
  }
  policy.network.allow.rules = std::move(allowed);
}

// The ceiling judges a secret by the host that it ends up with, so forbidden ones are moved too.
void Endpoints::move_secrets(policy::Policy& policy,
                             std::vector<policy::Assignment>& forbidden) const {
  std::vector<policy::SecretUse>& secrets = policy.network.secrets;
  for (policy::SecretUse& secret : secrets) secret = {secret.name};
  std::vector<policy::Assignment> refused;
  const auto send = [&](const std::string& name, const policy::Destination& to) {
    const policy::Assignment grant = policy::assignment_of("secret", name + "@" + to.text());
    if (!ceiling_.admits(grant) &&
        !ceiling_.admits(policy::assignment_of("secret", name + "@" + to.host.text())))
      return refused.push_back(grant);
    auto use = std::ranges::find(secrets, name, &policy::SecretUse::name);
    if (use == secrets.end()) use = secrets.insert(use, {name});
    if (use->goes_to(to)) return;
    // Not added to `plaintext_targets`: a URL's port is no consent to send a key without TLS.
    use->targets.push_back(policy::parse_host_pattern(to.text()));
    use->written.push_back(to.text());
  };
  const auto move = [&](const policy::Assignment& source, bool is_admitted) {
    if (!source.option().ends_with("secret")) return;
    std::vector<policy::SecretUse> parsed;
    policy::add_secret_use(parsed, source.value);
    const policy::SecretUse& use = parsed.front();
    for (size_t index = 0; index < use.targets.size(); ++index) {
      bool stays = is_admitted;
      for (const Redirect& redirect : redirects_) {
        if (!redirect.replaces(use.targets[index], source)) continue;
        stays = false;
        if (redirect.to) send(use.name, *redirect.to);
      }
      if (stays) policy::add_secret_use(secrets, use.name + "@" + use.written[index]);
    }
  };
  for (const policy::Assignment& source : policy.assignments) move(source, true);
  for (const policy::Assignment& source : forbidden) move(source, false);
  forbidden.insert(forbidden.end(), refused.begin(), refused.end());
}

// The URLs become assignments, so that `cordon move` keeps them whatever its own environment is.
void Endpoints::pass_urls(policy::Policy& policy) const {
  std::map<std::string, std::string> urls;
  for (const Redirect& redirect : redirects_) {
    const auto set = [&](const std::string& name, const std::string& value) {
      policy::Assignment variable = policy::assignment_of("env", fmt::format("{}={}", name, value));
      variable.origin = redirect.setting.origin;
      variable.is_inherited = true;
      policy.assign(variable);
    };
    if (const std::string& name = redirect.endpoint.condition; !name.empty())
      set(name, value_of(name).text);
    if (redirect.url.empty()) continue;
    for (const std::string& name : redirect.endpoint.variables)
      set(name, urls[name] = redirect.url);
  }
  for (const policy::Assignment& setting : policy.assignments) {
    if (setting.option() != "endpoint-arg") continue;
    const auto [program, prefix, variable] = policy::parse_endpoint_argument(setting.value);
    if (urls.contains(variable))
      policy.network.added_arguments[program].push_back(prefix + urls.at(variable));
  }
}

void Endpoints::check_secrets(const policy::Policy& policy) const {
  for (const Redirect& redirect : redirects_) {
    if (!redirect.to || !given_.contains(redirect.variable)) continue;
    for (const policy::SecretUse& secret : policy.network.secrets) {
      const auto other = given_.find(secret.name);
      if (other == given_.end() || other->second.empty() || !secret.goes_to(*redirect.to)) continue;
      const auto source = policy.network.secret_sources.find(secret.name);
      const bool has_source = source != policy.network.secret_sources.end();
      if (has_source && source->second.kind != policy::SecretSource::Kind::variable) continue;
      const std::string& own = has_source ? source->second.text : secret.name;
      if (environment_value(own.c_str()) == other->second) continue;
      fail(
          "{} comes with another {} than the {} in your environment, which its host would get; "
          "unset one of the two",
          redirect.variable, secret.name, own);
    }
  }
}

}  // namespace cordon::plan
