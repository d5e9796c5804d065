#include "plan/network_plan.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "plan/host/facts.h"
#include "plan/plan.h"
#include "protocol/tunnels.h"

namespace cordon::plan {
namespace {

void add_mirror_rules(const std::string& tool, const Mirrors& mirrors,
                      std::vector<policy::Rule>& rules) {
  for (const policy::Destination& mirror : mirrors.hosts) {
    policy::Rule rule = policy::parse_rule(mirror.text());
    const auto is_listed = [&](const policy::Rule& each) {
      return each.preset == tool && each.text == rule.text;
    };
    if (std::ranges::any_of(rules, is_listed)) continue;
    rule.preset = tool;
    rule.may_be_private = true;
    rules.push_back(std::move(rule));
  }
}

void plan_rules(const policy::NetworkPolicy& policy, const NetworkFacts& facts, Plan& plan) {
  policy::NetworkAccess& access = plan.network.access;
  access.deny = policy.deny.rules;
  for (const std::string& tool : policy.deny.tools)
    add_mirror_rules(tool, facts.mirrors.at(tool), access.deny);
  if (access.mode == policy::NetworkMode::none) {
    if (!policy.allow.empty()) plan.notices.emplace_back("--network none overrides --allow");
    if (policy.ask) plan.notices.emplace_back("--network none overrides --ask");
    return;
  }
  access.allow = policy.allow.rules;
  for (const policy::Rule& rule : access.allow) {
    if (!rule.target.has_host({"localhost"})) continue;
    plan.notices.push_back(fmt::format(
        "--allow {} opens nothing, as localhost is the sandbox's own; use --host-port", rule.text));
  }
  for (const std::string& tool : policy.allow.tools) {
    const Mirrors& mirrors = facts.mirrors.at(tool);
    add_mirror_rules(tool, mirrors, access.allow);
    for (const policy::Destination& mirror : mirrors.hosts) {
      if (is_on_loopback(mirror.host)) access.host_ports.push_back(mirror.port);
    }
    std::ranges::copy(mirrors.settings, std::back_inserter(plan.network.settings));
    std::ranges::copy(mirrors.notices, std::back_inserter(plan.notices));
  }
}

bool can_be_reached(const policy::HostPattern& target, const policy::NetworkAccess& access) {
  if (target.kind == policy::HostPattern::Kind::range ||
      access.mode == policy::NetworkMode::internet || access.asks)
    return access.mode != policy::NetworkMode::none;
  return std::ranges::any_of(access.allow, [&](const policy::Rule& rule) {
    return rule.target.has_host({target.name}) || target.has_host({rule.target.name}) ||
           rule.target.name == target.name;
  });
}

void plan_secrets(const policy::NetworkPolicy& policy, Plan& plan) {
  NetworkPlan& network = plan.network;
  network.secret_sources = policy.secret_sources;
  for (const auto& [name, source] : policy.secret_sources) {
    if (std::ranges::count(policy.secrets, name, &policy::SecretUse::name) == 0)
      fail("--secret-from {0} has no --secret {0}@HOST to say where it may go", name);
  }
  for (const policy::SecretUse& secret : policy.secrets) {
    network.secret_sources.insert(
        {secret.name, {policy::SecretSource::Kind::variable, secret.name}});
    for (size_t index = 0; index < secret.targets.size(); ++index) {
      if (policy.mode == policy::NetworkMode::none ||
          can_be_reached(secret.targets[index], network.access))
        continue;
      plan.notices.push_back(
          fmt::format("the secret {} is for a host that no rule allows; add --allow {}",
                      secret.name, shell_word(secret.written[index])));
    }
  }
}

void check_ports(const NetworkPlan& network) {
  const policy::NetworkAccess& access = network.access;
  if (access.mode != policy::NetworkMode::none &&
      std::ranges::count(access.host_ports, protocol::kProxy.port) > 0)
    fail("--host-port {}: Cordon needs that port inside the sandbox", protocol::kProxy.port);
  for (const policy::Publication& each : network.published) check_publishable(each.port, access);
  for (const uint16_t port : access.host_ports) {
    for (const policy::Host& host :
         {policy::Host{"localhost"}, policy::Host{"", kLoopback4}, policy::Host{"", kLoopback6}}) {
      const auto narrows_it = [&](const policy::Rule& rule) {
        return rule.is_about_requests() && rule.opens({host, port});
      };
      if (!access.has_secret_for({host, port}) && std::ranges::none_of(access.allow, narrows_it))
        continue;
      fail(
          "--host-port {0} passes everything as it is; for a secret or a request rule, use "
          "--add-host "
          "NAME=127.0.0.1 and NAME:{0} in its place",
          port);
    }
  }
}

void note_weak_rules(Plan& plan) {
  const policy::NetworkAccess& access = plan.network.access;
  const bool is_public = access.mode == policy::NetworkMode::internet;
  for (const policy::Rule& rule : access.allow) {
    const policy::Destination to{
        {rule.target.name}, rule.target.first_port != 0 ? rule.target.first_port : uint16_t{443}};
    if (rule.is_about_requests() && to.host.is_name() && !access.checks_requests(to))
      plan.notices.push_back(fmt::format(
          "--allow {} narrows nothing, as all of that host is allowed", shell_word(rule.text)));
  }
  const auto is_by_name = [](const policy::Rule& rule) {
    return rule.target.kind != policy::HostPattern::Kind::range;
  };
  const auto is_wide = [](const policy::Rule& rule) {
    return rule.target.kind != policy::HostPattern::Kind::name;
  };
  if (std::ranges::any_of(access.deny, is_by_name) &&
      (is_public || std::ranges::any_of(access.allow, is_wide))) {
    plan.caveats.emplace_back(
        "a host that is denied by name may still answer under another name or address that is "
        "allowed");
  }
}

// No client needs the proxy variables, but one that uses them is told why a request was denied.
void offer_proxy(NetworkPlan& network) {
  const auto set = [&](const std::string& name, const std::string& value) {
    network.variables[name] = network.variables[lower_case(name)] = value;
  };
  set("HTTP_PROXY", "http://" + protocol::kProxy.text());
  set("HTTPS_PROXY", "http://" + protocol::kProxy.text());
  set("NO_PROXY",
      fmt::format("localhost,.localhost,{},127.0.0.1,::1,0.0.0.0,127.0.0.0/8", kHostName));
  // ALL_PROXY is left unset: with it, some Python clients fail unless they have a SOCKS library.
  network.variables["SOCKS_PROXY"] = "socks5h://" + protocol::kProxy.text();
}

}  // namespace

void check_publishable(uint16_t port, const policy::NetworkAccess& access) {
  if (std::ranges::count(access.host_ports, port) > 0 ||
      (access.mode != policy::NetworkMode::none && port == protocol::kProxy.port))
    fail("--publish: port {} inside leads out of the sandbox, so no server can have it", port);
}

void plan_network(const policy::Policy& whole, const Facts& facts, Plan& plan) {
  const policy::NetworkPolicy& policy = whole.network;
  NetworkPlan& network = plan.network;
  policy::NetworkAccess& access = network.access;
  access = {.mode = policy.effective_mode(),
            .pinned = policy.pinned,
            .host_ports = policy.host_ports,
            .secrets = policy.secrets,
            .own_addresses = facts.network.own_addresses,
            .asks = policy.ask && policy.effective_mode() != policy::NetworkMode::none};
  network.published = policy.published;
  network.added_arguments = policy.added_arguments;
  network.upstream = facts.network.upstream;
  network.idle_timeout = policy.idle_timeout;
  plan_rules(policy, facts.network, plan);
  plan_secrets(policy, plan);
  std::ranges::sort(access.host_ports);
  access.host_ports.erase(std::unique(access.host_ports.begin(), access.host_ports.end()),
                          access.host_ports.end());
  check_ports(network);
  if (access.mode == policy::NetworkMode::none) return;
  note_weak_rules(plan);
  offer_proxy(network);
  if (facts.network.roots) network.trust_roots = facts.network.roots->for_gateway;
  network.trust_file = facts.network.system_roots.path;
  std::ranges::copy(facts.network.root_notices, std::back_inserter(plan.notices));
}

}  // namespace cordon::plan
