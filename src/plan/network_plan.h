// The network part of a plan.
#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "policy/access.h"
#include "policy/policy.h"
#include "policy/upstream.h"

namespace cordon::plan {

struct Facts;
struct Plan;

inline constexpr const char* kAuthorityFile = "/run/cordon/ca.pem";
inline constexpr const char* kTrustFile = "/run/cordon/trust.pem";

// A network configuration file for the sandbox's tools, such as a CA bundle.
struct NetworkFile {
  std::string path;
  std::string content;
  const char* reason = "";
};

struct NetworkPlan {
  policy::NetworkAccess access;
  std::vector<policy::Publication> published;
  std::map<std::string, policy::SecretSource> secret_sources;  // one for each secret
  policy::UpstreamProxies upstream;
  std::chrono::milliseconds idle_timeout{};
  std::string trust_roots;  // the host's, as PEM; if empty, read from `trust_file` on demand
  std::string trust_file;

  std::vector<NetworkFile> files;
  std::vector<policy::Seed> settings;  // of the registries' clients, for the private home
  std::map<std::string, std::string> variables;
  std::map<std::string, std::vector<std::string>> added_arguments;  // by program name

  [[nodiscard]] bool needs_gateway() const {
    return access.mode != policy::NetworkMode::none || !access.host_ports.empty() ||
           !published.empty();
  }
};

void plan_network(const policy::Policy& whole, const Facts& facts, Plan& plan);

}  // namespace cordon::plan
