#include "plan/layers/registry_secrets.h"

#include "plan/host/mirrors.h"
#include "plan/layers/found_secrets.h"

namespace cordon::plan {

void add_registry_secrets(const Ceiling& ceiling, const Place& place, policy::Policy& policy) {
  if (policy.network.effective_mode() == policy::NetworkMode::none) return;
  for (const std::string& preset : policy.network.allow.tools) {
    for (const RegistrySecret& each : find_mirrors(preset, policy.network, place).secrets) {
      add_found_secret({each.name, each.value, each.origin, each.url, /*is_read_only=*/true},
                       ceiling, policy);
    }
  }
}

}  // namespace cordon::plan
