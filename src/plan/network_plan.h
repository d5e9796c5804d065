// The network part of a plan.
#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "policy/access.h"
#include "policy/upstream.h"

namespace cordon {

struct Facts;
struct Plan;
struct Policy;

inline constexpr const char* kAuthorityFile = "/run/cordon/ca.pem";
inline constexpr const char* kTrustFile = "/run/cordon/trust.pem";

// A network configuration file for the sandbox's tools, such as a CA bundle or a mirror list.
struct NetworkFile {
  std::string path;
  std::string content;
  const char* reason = "";
};

struct NetworkPlan {
  NetworkAccess access;
  std::vector<Publication> published;
  std::map<std::string, SecretSource> secret_sources;  // one for each secret
  UpstreamProxies upstream;
  std::chrono::milliseconds idle_timeout{};
  std::string trust_roots;  // the host's, as PEM; if empty, read from `trust_file` on demand
  std::string trust_file;

  std::vector<NetworkFile> files;
  std::map<std::string, std::string> variables;
  std::map<std::string, std::vector<std::string>> added_arguments;  // by program name

  [[nodiscard]] bool needs_gateway() const {
    return access.mode != NetworkMode::none || !access.host_ports.empty() || !published.empty();
  }
};

void plan_network(const Policy& whole, const Facts& facts, Plan& plan);

}  // namespace cordon
