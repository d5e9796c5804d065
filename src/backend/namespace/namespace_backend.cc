#include "backend/namespace/namespace_backend.h"

#include "confine/jail.h"

namespace cordon::backend {
namespace {

class NamespaceBackend : public Backend {
 public:
  [[nodiscard]] plan::BackendSpec spec() const override {
    return {.name = "namespace",
            .guarantees = plan::kContainerGuarantees,
            .traits = {
                .strategies = {plan::Strategy::overlay, plan::Strategy::copy, plan::Strategy::bind},
                .supports_subordinate_ids = true}};
  }

  [[nodiscard]] std::optional<std::string> obstacle(const plan::Place& place,
                                                    bool by_trying) const override {
    return by_trying ? confine::jail_obstacle(place.caller, false) : std::nullopt;
  }

  [[nodiscard]] confine::StartedGuest start(const plan::Plan& plan,
                                            const confine::JoinCgroups& join_cgroups,
                                            const ProgressReporter& /*reporter*/) const override {
    return confine::start_in_jail(plan, join_cgroups);
  }
};

}  // namespace

const Backend& namespace_backend() {
  static const NamespaceBackend kBackend;
  return kBackend;
}

}  // namespace cordon::backend
