#include "confine/setup.h"

namespace cordon::confine {

protocol::GuestSetup setup_for(const plan::Plan& plan) {
  return {.outside = plan.outside,
          .inside = plan.inside,
          .makes_user_namespace = plan.inside != plan.outside,
          .capabilities = plan.capabilities,
          .shares_host = !plan.jail.has_own_namespaces,
          .is_emulated = !plan.engine.configures_kernel,
          .filter = plan.filter,
          .landlock_abi = static_cast<uint32_t>(plan.landlock_abi),
          .landlock_files = plan.landlock_files};
}

}  // namespace cordon::confine
