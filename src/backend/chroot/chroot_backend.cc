#include "backend/chroot/chroot_backend.h"

#include "confine/jail.h"

namespace cordon {
namespace {

class ChrootBackend : public Backend {
 public:
  [[nodiscard]] BackendSpec spec() const override {
 return {.name = "chroot", .guarantees = kSharedHostGuarantees, .traits = {.strategies = {Strategy::overlay, Strategy::copy, Strategy::bind}, .shares_host = true}, .warning = "chroot is for trusted code: it guards against mistakes, among this machine's own processes"};
 }

  [[nodiscard]] std::optional<std::string> obstacle(const Place& place,
                                                    bool by_trying) const override {
    return by_trying ? jail_obstacle(place.caller, true) : std::nullopt;
  }

  [[nodiscard]] StartedGuest start(const Plan& plan, const JoinCgroups& join_cgroups,
                                   const ProgressReporter& /*reporter*/) const override {
    return start_in_jail(plan, join_cgroups);
  }
};

}  // namespace

const Backend& chroot_backend() {
  static const ChrootBackend kBackend;
  return kBackend;
}

}  // namespace cordon
