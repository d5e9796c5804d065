#include "backend/chroot/chroot_backend.h"

#include "confine/jail.h"

namespace cordon::backend {
namespace {

class ChrootBackend : public Backend {
 public:
  [[nodiscard]] plan::BackendSpec spec() const override {
    return {.name = "chroot",
            .guarantees = plan::kSharedHostGuarantees,
            .traits = {.strategies = {plan::Strategy::overlay, plan::Strategy::copy,
                                      plan::Strategy::bind},
                       .shares_host = true},
            .warning =
                "chroot is for trusted code: it guards against mistakes, among this machine's own "
                "processes"};
  }

  [[nodiscard]] std::optional<std::string> obstacle(const plan::Place& place,
                                                    bool by_trying) const override {
    return by_trying ? confine::jail_obstacle(place.caller, true) : std::nullopt;
  }

  [[nodiscard]] confine::StartedGuest start(const plan::Plan& plan,
                                            const confine::JoinCgroups& join_cgroups,
                                            const ProgressReporter& /*reporter*/) const override {
    return confine::start_in_jail(plan, join_cgroups);
  }
};

}  // namespace

const Backend& chroot_backend() {
  static const ChrootBackend kBackend;
  return kBackend;
}

}  // namespace cordon::backend
