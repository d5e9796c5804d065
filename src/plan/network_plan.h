// The network part of a plan.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/shared_text.h"
#include "policy/access.h"
#include "policy/policy.h"
#include "policy/upstream.h"

namespace cordon::plan {

struct Facts;
struct Plan;

inline constexpr const char* kAuthorityFile = "/run/cordon/ca.pem";
inline constexpr const char* kTrustFile = "/run/cordon/trust.pem";
inline constexpr const char* kJavaTrustFile = "/run/cordon/trust.p12";

struct NetworkPlan {
  policy::NetworkAccess access;
  std::vector<policy::Publication> published;
  std::map<std::string, policy::SecretSource> secret_sources;  // one for each secret
  policy::UpstreamProxies upstream;
  std::chrono::milliseconds idle_timeout{};
  // What the gateway trusts, as PEM. Without it, `trust_file` is read on demand.
  std::optional<SharedText> trust_roots;
  std::string trust_file;

  std::vector<policy::Seed> settings;  // of the registries' clients, for the private home
  std::map<std::string, std::string> variables;
  std::map<std::string, std::vector<std::string>> added_arguments;  // by program name

  [[nodiscard]] bool needs_gateway() const {
    return access.mode != policy::NetworkMode::none || !access.host_ports.empty() ||
           !published.empty();
  }
};

// Throws if no server inside can have that port.
void check_publishable(uint16_t port, const policy::NetworkAccess& access);

void plan_network(const policy::Policy& whole, const Facts& facts, Plan& plan);

}  // namespace cordon::plan
