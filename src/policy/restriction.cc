#include "policy/restriction.h"

#include <algorithm>

#include "policy/settings.h"

namespace cordon::policy {
namespace {

// A public network covers every name, but not a range of addresses, which may be private.
bool is_allowed_by(const NetworkPolicy& network, const Rule& rule) {
  const NetworkMode mode = network.effective_mode();
  if (mode == NetworkMode::none) return false;
  if (mode == NetworkMode::internet && rule.target.kind != HostPattern::Kind::range) return true;
  return std::ranges::any_of(network.allow.rules,
                             [&](const Rule& each) { return each.covers(rule); });
}

// A preset's mirrors may be private, so it keeps them only if `base` has the same preset.
bool add_allowed(const Assignment& assignment, const NetworkPolicy& base, RuleList& list) {
  RuleList wanted = policy_of_only(assignment).network.allow;
  std::erase_if(wanted.tools, [&](const std::string& tool) {
    return std::ranges::count(base.allow.tools, tool) == 0;
  });
  const auto is_allowed = [&](const Rule& rule) { return is_allowed_by(base, rule); };
  if (wanted.empty() || !std::ranges::all_of(wanted.rules, is_allowed)) return false;
  std::ranges::move(wanted.rules, std::back_inserter(list.rules));
  std::ranges::move(wanted.tools, std::back_inserter(list.tools));
  return true;
}

bool is_same_secret(const SecretUse& one, const SecretUse& other) {
  return one.name == other.name && std::ranges::is_permutation(one.written, other.written);
}

// A secret that is left out keeps its placeholder and its source, and goes to no host. Removing it
// would uncover the file or the variable that it comes from.
void withhold_other_secrets(const std::vector<SecretUse>& wanted, Policy& policy) {
  for (SecretUse& secret : policy.network.secrets) {
    const auto is_it = [&](const SecretUse& each) { return is_same_secret(each, secret); };
    if (!secret.is_login() && std::ranges::none_of(wanted, is_it)) secret = {.name = secret.name};
  }
}

bool names(const PolicyFile& layer, std::string_view option) {
  return std::ranges::count(layer.options, option) > 0;
}

}  // namespace

std::vector<Assignment> apply_restrictions(const PolicyFile& layer, Policy& policy) {
  const Policy base = policy;
  std::vector<Assignment> refused;
  if (names(layer, "allow")) {
    policy.network.allow = {};
    std::erase_if(policy.assignments, [](const auto& each) { return each.option() == "allow"; });
  }
  std::vector<SecretUse> secrets;
  for (const Assignment& each : layer.assignments) {
    if (each.option() == "secret") {
      add_secret_use(secrets, each.value);
    } else if (each.option() == "allow" && add_allowed(each, base.network, policy.network.allow)) {
      policy.assignments.push_back(each);
    } else if (is_no_wider(each, base)) {
      policy.assign(each);
    } else {
      refused.push_back(each);
    }
  }
  if (names(layer, "allow") && policy.network.mode == NetworkMode::internet)
    policy.assign(assignment_of("network", std::string(name_of(NetworkMode::allowlist))));

  if (names(layer, "secret")) withhold_other_secrets(secrets, policy);
  for (const Assignment& each : layer.assignments) {
    if (each.option() != "secret") continue;
    const SecretUse& whole = *std::ranges::find(
        secrets, policy_of_only(each).network.secrets.front().name, &SecretUse::name);
    const auto is_it = [&](const SecretUse& other) { return is_same_secret(other, whole); };
    if (std::ranges::none_of(base.network.secrets, is_it)) refused.push_back(each);
  }

  for (const std::string_view option : layer.options) {
    const Assignment empty = assignment_of(option, "");
    if (option != "allow" && option != "secret" && empty.setting->rules.is_no_wider == nullptr &&
        std::ranges::count(layer.assignments, option, &Assignment::option) == 0)
      refused.push_back(empty);
  }
  return refused;
}

}  // namespace cordon::policy
