#include "policy/network.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "policy/presets.h"
#include "policy/variables.h"

namespace cordon::policy {
namespace {

constexpr std::array kNetworkModes = {"none", "allowlist", "public"};

bool is_variable_list(std::string_view text) {
  const std::vector<std::string_view> names = split(text, ',');
  return !names.empty() && std::ranges::all_of(names, is_variable_name);
}

const Preset& preset_named(std::string_view name) {
  const auto* const preset = std::ranges::find(kPresets, name, &Preset::name);
  if (preset != kPresets.end()) return *preset;
  std::string known;
  for (const Preset& each : kPresets) known.append(" ").append(each.name);
  fail("there is no preset {}; there are{}", name, known);
}

}  // namespace

std::string_view name_of(NetworkMode mode) { return kNetworkModes.at(static_cast<size_t>(mode)); }

NetworkMode parse_network_mode(std::string_view text) {
  const auto* const found = std::ranges::find(kNetworkModes, lower_case(text));
  if (found == kNetworkModes.end()) fail("'{}' is not none, allowlist or public", text);
  return static_cast<NetworkMode>(found - kNetworkModes.begin());
}

void RuleList::add(std::string_view text) {
  if (!text.starts_with('@')) return rules.push_back(parse_rule(text));
  const Preset& preset = preset_named(text);
  if (preset.follows_settings && std::ranges::count(tools, text) == 0) tools.emplace_back(text);
  for (const std::string_view rule : split(preset.rules, ' '))
    rules.emplace_back(parse_rule(rule)).preset = text;
}

bool NetworkPolicy::may_intercept_tls() const {
  return effective_mode() != NetworkMode::none &&
         (!secrets.empty() || std::ranges::any_of(allow.rules, &Rule::is_about_requests) ||
          std::ranges::any_of(deny.rules, &Rule::is_about_requests));
}

PinnedHost parse_pinned_host(std::string_view text) {
  const size_t equals = text.find('=');
  const std::optional<std::string> name = normal_name(text.substr(0, equals));
  const std::optional<Host> host =
      equals == std::string_view::npos ? std::nullopt : parse_host(text.substr(equals + 1));
  if (!name || !host || host->is_name())
    fail("'{}' is not NAME=ADDRESS, such as db.example.com=10.0.0.5", text);
  if (*name == "localhost") fail("localhost is the sandbox's own; use --host-port");
  return {*name, host->address};
}

Publication parse_publication(std::string_view text) {
  const size_t colon = text.rfind(':');
  const std::optional<uint16_t> port = parse_port(text.substr(colon + 1));
  const std::string_view outside = text.substr(0, colon);
  if (const std::optional<uint16_t> host_port = parse_port(outside); port && host_port)
    return {std::nullopt, *host_port, *port};
  if (port && outside == "auto") return {std::nullopt, 0, *port};
  constexpr std::string_view kAutomatic = ":auto";
  const bool is_automatic = outside.ends_with(kAutomatic);
  const std::optional<Destination> place = parse_destination(
      is_automatic ? fmt::format("{}:1", outside.substr(0, outside.size() - kAutomatic.size()))
                   : std::string(outside));
  if (!port || !place || place->host.is_name() || place->port == 0)
    fail("'{}' is not PORT, HOSTPORT:PORT or ADDRESS:HOSTPORT:PORT, where HOSTPORT may be auto",
         text);
  return {place->host.address, is_automatic ? uint16_t{0} : place->port, *port};
}

uint16_t parse_host_port(std::string_view text) {
  const std::optional<uint16_t> port = parse_port(text);
  if (!port) fail("'{}' is not a port from 1 to 65535", text);
  return *port;
}

bool SecretUse::goes_to(const Destination& to) const {
  return std::ranges::any_of(targets, [&](const HostPattern& target) { return target.has(to); });
}

bool SecretUse::is_issued_by(const Destination& to) const {
  return std::ranges::any_of(issuers, [&](const Rule& rule) { return rule.opens(to); });
}

bool SecretUse::goes_in(const Destination& to, const std::optional<Request>& request) const {
  const auto admits_it = [&](const Rule& rule) { return rule.opens(to) && rule.admits(*request); };
  return goes_to(to) && (requests.empty() || (request && std::ranges::any_of(requests, admits_it)));
}

void add_secret_use(std::vector<SecretUse>& uses, std::string_view text) {
  const size_t at = text.find('@');
  const std::string_view name = text.substr(0, at);
  if (at == std::string_view::npos || !is_variable_name(name) ||
      split(text.substr(at + 1), ',').empty())
    fail("write it as NAME@HOST, where NAME is the variable that holds the secret");
  auto use = std::ranges::find(uses, name, &SecretUse::name);
  if (use == uses.end()) use = uses.insert(use, {std::string(name)});
  for (const std::string_view host : split(text.substr(at + 1), ',')) {
    const HostPattern& target = use->targets.emplace_back(parse_host_pattern(trim(host)));
    if (target.first_port != 0 && target.first_port == target.last_port)
      use->plaintext_targets.push_back(target);
    use->written.emplace_back(trim(host));
  }
}

void add_secret_source(std::map<std::string, SecretSource>& sources, std::string_view text) {
  using Kind = SecretSource::Kind;
  const std::string name(text.substr(0, text.find('=')));
  text.remove_prefix(name.size());
  for (const auto& [mark, kind] : {std::pair<std::string_view, Kind>{"=env:", Kind::variable},
                                   {"=file:", Kind::file},
                                   {"=dotenv:", Kind::dotenv},
                                   {"=cmd:", Kind::command},
                                   {"=login:", Kind::login}}) {
    if (!is_variable_name(name) || !text.starts_with(mark) || text == mark) continue;
    if (kind == Kind::variable && split(text.substr(mark.size()), ',').empty()) continue;
    if (kind == Kind::login && parse_rule(text.substr(mark.size())).path.empty())
      fail(
          "name the path at which the tokens are issued, as in NAME=login:example.com/oauth/token");
    sources[name] = {kind, std::string(text.substr(mark.size()))};
    return;
  }
  fail(
      "write it as NAME=env:VARIABLE, NAME=file:PATH, NAME=dotenv:FILE, NAME=cmd:COMMAND or "
      "NAME=login:RULE");
}

SecretPlace parse_secret_place(std::string_view text) {
  constexpr std::string_view kQuery = "=query:";
  const std::string name(text.substr(0, text.find('=')));
  text.remove_prefix(name.size());
  const bool is_query = text.starts_with(kQuery) && text != kQuery;
  if (!is_variable_name(name) || (!is_query && text != "=aws-sigv4"))
    fail("write it as NAME=query:PARAMETER or NAME=aws-sigv4");
  return {name, is_query ? std::string(text.substr(kQuery.size())) : ""};
}

ApiEndpoint parse_endpoint(std::string_view text) {
  constexpr std::string_view kIf = " if ";
  ApiEndpoint endpoint;
  const size_t condition = text.find(kIf);
  if (condition != std::string_view::npos)
    endpoint.condition = trim(text.substr(condition + kIf.size()));
  text = trim(text.substr(0, condition));
  const size_t at = text.find('@');
  if (at == std::string_view::npos || !is_variable_list(text.substr(0, at)) ||
      split(text.substr(at + 1), ',').empty() ||
      (condition != std::string_view::npos && !is_variable_name(endpoint.condition)))
    fail("write it as VAR@HOST or 'VAR@HOST if VAR', where the URL in VAR replaces HOST");
  for (const std::string_view name : split(text.substr(0, at), ','))
    endpoint.variables.emplace_back(name);
  for (const std::string_view host : split(text.substr(at + 1), ',')) {
    const std::optional<std::string> name = normal_name(trim(host));
    if (!name) fail("'{}' is not a host name; give one without a port or a wildcard", host);
    endpoint.hosts.push_back(*name);
  }
  return endpoint;
}

EndpointArgument parse_endpoint_argument(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, ' ');
  const size_t dollar = parts.size() == 2 ? parts[1].find('$') : std::string_view::npos;
  if (dollar == std::string_view::npos || !is_variable_name(parts[1].substr(dollar + 1)) ||
      parts[0].find('/') != std::string_view::npos)
    fail("write it as a program's name and one argument that ends in $VAR: 'agent --url=$API_URL'");
  return {std::string(parts[0]), std::string(parts[1].substr(0, dollar)),
          std::string(parts[1].substr(dollar + 1))};
}

}  // namespace cordon::policy
