#include "backend/namespace/namespace_backend.h"

#include "confine/jail.h"

namespace cordon {
namespace {

class NamespaceBackend : public Backend {
 public:
  [[nodiscard]] BackendSpec spec() const override {
 return {.name = "namespace", .guarantees = kContainerGuarantees, .traits = {.strategies = {Strategy::overlay, Strategy::copy, Strategy::bind}, .supports_subordinate_ids = true}};
 }

  [[nodiscard]] std::optional<std::string> obstacle(const Place& place,
                                                    bool by_trying) const override {
    return by_trying ? jail_obstacle(place.caller, false) : std::nullopt;
  }

  [[nodiscard]] StartedGuest start(const Plan& plan, const JoinCgroups& join_cgroups,
                                   const ProgressReporter& /*reporter*/) const override {
    return start_in_jail(plan, join_cgroups);
  }
};

}  // namespace

const Backend& namespace_backend() {
  static const NamespaceBackend kBackend;
  return kBackend;
}

}  // namespace cordon
