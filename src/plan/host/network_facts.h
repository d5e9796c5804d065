// What planning the network needs to know about the host.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "plan/host/mirrors.h"
#include "plan/host/place.h"
#include "policy/network.h"
#include "policy/upstream.h"

namespace cordon::plan {

struct NetworkFacts {
  ResolvedPath resolver_file;
  std::vector<ResolvedPath>
      linked_trust;  // CA stores that may lie outside the system's directories
  std::map<std::string, Mirrors> mirrors;  // by preset
  policy::UpstreamProxies upstream;
  std::vector<Address> own_addresses;

  // Read only if the sandbox needs a CA bundle of its own.
  std::string trust_roots;
  bool has_own_roots = false;  // `trust_roots` comes from SSL_CERT_FILE
  ResolvedPath system_roots;
  std::string authority;  // the certificate of the sandbox's CA, once there is one
};

NetworkFacts gather_network_facts(const policy::NetworkPolicy& policy, const Place& place);

// The certificates in PEM text, without any private keys among them.
std::string certificates_in(std::string_view pem);

}  // namespace cordon::plan
