#include "supervisor/live_rules.h"

#include <algorithm>

#include "base/error.h"
#include "plan/host/facts.h"
#include "plan/layers/ceiling.h"

namespace cordon::supervisor {

namespace {

// Returns the denial, if there is one, that makes the allow rule `rule` entirely ineffective.
policy::Verdict overruled(const policy::Rule& rule, const policy::NetworkAccess& access) {
  const policy::HostPattern& target = rule.target;
  if (target.first_port != target.last_port ||
      target.kind == policy::HostPattern::Kind::subdomains ||
      (target.kind == policy::HostPattern::Kind::range && !target.range.is_single())) {
    return std::nullopt;
  }
  const auto denial_of = [&](uint16_t default_port) {
    return access.check_connection({{target.name, target.range.base},
                                    target.first_port != 0 ? target.first_port : default_port});
  };
  return denial_of(80) ? denial_of(443) : std::nullopt;
}

// The rest of a preset works in a sandbox that trusts no CA of the gateway's.
void drop_request_rules(const policy::Assignment& added, policy::NetworkPolicy& network,
                        std::vector<std::string>& remarks) {
  for (policy::RuleList* list : {&network.allow, &network.deny}) {
    std::erase_if(list->rules, [&](const policy::Rule& rule) {
      if (rule.preset != added.value || !rule.is_about_requests()) return false;
      remarks.push_back(fmt::format("{} is left out; for that, start the sandbox again with {}",
                                    rule.text, added.text()));
      return true;
    });
  }
}

// What a preset's clients get only at a start.
void note_missing_parts(const policy::Assignment& added, const plan::Mirrors& mirrors,
                        const plan::Plan& plan, std::vector<std::string>& remarks) {
  const auto note = [&](const std::string& part) {
    const std::string remark =
        fmt::format("for {}, start the sandbox again with {}", part, added.text());
    if (std::ranges::count(remarks, remark) == 0) remarks.push_back(remark);
  };
  const policy::NetworkAccess& access = plan.network.access;
  for (const plan::RegistrySecret& secret : mirrors.secrets) {
    if (std::ranges::count(access.secrets, secret.name, &policy::SecretUse::name) == 0)
      note("your credential of " + secret.url.destination.host.text());
  }
  for (const policy::Destination& host : mirrors.hosts) {
    if (plan::is_on_loopback(host.host) && std::ranges::count(access.host_ports, host.port) == 0)
      note("your registry at " + host.text());
  }
  if (plan.remote && !mirrors.settings.empty()) note("your settings of its clients");
}

}  // namespace

LiveRules::Change LiveRules::with(const policy::Assignment& rule, const plan::Plan& plan) const {
  policy::Policy next{.network = changed_.value_or(initial_.network)};
  next.assign(rule);
  if (!ceiling_.admits(rule)) fail("{} forbids {}", plan::kCeilingFile, rule.text());
  if (next.network.mode == policy::NetworkMode::none)
    fail("the sandbox's policy has --network none, which overrides every rule");
  std::vector<std::string> remarks;
  if (!initial_.network.may_intercept_tls()) drop_request_rules(rule, next.network, remarks);
  if (next.network.may_intercept_tls() && !initial_.network.may_intercept_tls()) {
    fail(
        "with this rule the gateway would open TLS, for a secret or a method or path rule, and the "
        "sandbox trusts no CA for that; start it again with {}",
        rule.text());
  }
  // An allow rule cancels the denials that the user added during the run, but never the policy's.
  const bool is_one_grant = rule.option() == "allow" && !rule.value.starts_with('@');
  if (std::vector<policy::Rule>& denials = next.network.deny.rules; is_one_grant) {
    const auto is_taken_back = [&](const policy::Rule& each) {
      return next.network.allow.rules.back().covers(each);
    };
    denials.erase(std::remove_if(denials.begin() + std::ssize(initial_.network.deny.rules),
                                 denials.end(), is_taken_back),
                  denials.end());
  }
  plan::Plan planned;
  const plan::Facts facts{.network = plan::gather_network_facts(next.network, place_)};
  plan::plan_network(next, facts, planned);
  if (const policy::Verdict denial =
          is_one_grant ? overruled(next.network.allow.rules.back(), planned.network.access)
                       : std::nullopt)
    fail("{} would open nothing: {}", rule.text(), denial->reason);
  std::erase_if(planned.notices, [&](const std::string& notice) {
    return std::ranges::count(plan.notices, notice) > 0;
  });
  std::ranges::move(planned.notices, std::back_inserter(remarks));
  std::vector<policy::Seed> settings;
  if (const auto mirrors = facts.network.mirrors.find(rule.value);
      rule.option() == "allow" && mirrors != facts.network.mirrors.end()) {
    note_missing_parts(rule, mirrors->second, plan, remarks);
    if (!plan.remote) settings = mirrors->second.settings;
  }
  // The guest forwards host ports only at the start.
  planned.network.access.host_ports = plan.network.access.host_ports;
  return {std::move(next.network),
          {std::move(planned.network.access), std::move(planned.network.upstream)},
          std::move(remarks),
          std::move(settings)};
}

void LiveRules::adopt(const policy::Assignment& rule, policy::NetworkPolicy policy) {
  changed_ = std::move(policy);
  added_.push_back(rule.text());
  assigned_.push_back(rule);
}

policy::Publication LiveRules::check_publication(const policy::Assignment& port,
                                                 const plan::Plan& plan,
                                                 const policy::NetworkAccess& access) const {
  const policy::Publication publication = policy::parse_publication(port.value);
  if (!ceiling_.admits(port)) fail("{} forbids {}", plan::kCeilingFile, port.text());
  if (!plan.jail.has_own_namespaces)
    fail("the {} backend has no private network, so it cannot pass ports", plan.backend.name);
  plan::check_publishable(publication.port, access);
  return publication;
}

void LiveRules::adopt_publication(const policy::Assignment& port) {
  if (!changed_) changed_ = initial_.network;
  changed_->published.push_back(policy::parse_publication(port.value));
  assigned_.push_back(port);
}

reply::WholePolicy LiveRules::whole() const {
  std::vector<policy::Assignment> all = initial_.assignments;
  all.insert(all.end(), assigned_.begin(), assigned_.end());
  return {policy::stored_assignments(all), initial_.files, place_.current_directory};
}

policy::NetworkAccess narrowed(policy::NetworkAccess access,
                               const control_request::Narrow& narrowing) {
  access.is_narrowed = narrowing.is_listed;
  for (const std::string& text : narrowing.only)
    access.only.push_back(policy::parse_host_pattern(text));
  for (const std::string& text : narrowing.deny) access.deny.push_back(policy::parse_rule(text));
  return access;
}

// Each pattern is tested with one sample host, at each port that an allow rule names.
void check_within(const policy::NetworkAccess& access, const control_request::Narrow& narrowing) {
  const policy::NetworkAccess result = narrowed(access, narrowing);
  std::vector<uint16_t> ports = {443, 80};
  for (const policy::Rule& rule : access.allow) ports.push_back(rule.target.first_port);
  for (const std::string& text : narrowing.only) {
    const policy::HostPattern pattern = policy::parse_host_pattern(text);
    const bool is_wild = pattern.kind == policy::HostPattern::Kind::subdomains;
    const policy::Host host{is_wild ? "any." + pattern.name : pattern.name, pattern.range.base};
    const auto is_open = [&](uint16_t port) { return !result.check_connection({host, port}); };
    if (is_open(pattern.first_port) || std::ranges::any_of(ports, is_open)) continue;
    fail("{} cannot be allowed: {}", text,
         result.check_connection({host, pattern.first_port != 0 ? pattern.first_port : ports[0]})
             .value_or(policy::Denial())
             .reason);
  }
}

}  // namespace cordon::supervisor
