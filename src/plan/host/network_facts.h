// What planning the network needs to know about the host.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/shared_text.h"
#include "plan/host/mirrors.h"
#include "plan/host/place.h"
#include "policy/network.h"
#include "policy/upstream.h"

namespace cordon::plan {

// The CAs that are trusted beside the sandbox's own. The first three are PEM.
struct TrustRoots {
  SharedText for_gateway;
  SharedText all;
  SharedText own;  // those that the user's variables name
  SharedText java_store_end;
  SharedText nss_store_end;
};

struct NetworkFacts {
  ResolvedPath resolver_file;
  std::vector<ResolvedPath>
      linked_trust;  // CA stores that may lie outside the system's directories
  std::map<std::string, Mirrors> mirrors;  // by preset
  policy::UpstreamProxies upstream;
  std::vector<Address> own_addresses;

  ResolvedPath system_roots;
  ResolvedPath java_roots;  // the system's cacerts

  // These are added by the caller, which has the cache.
  std::optional<TrustRoots> roots;  // only if the sandbox needs trust stores of its own
  std::vector<std::string> root_notices;
  std::string authority;  // the certificate of the sandbox's CA, once there is one
};

NetworkFacts gather_network_facts(const policy::NetworkPolicy& policy, const Place& place);

}  // namespace cordon::plan
