#include "backend/ssh/ssh_backend.h"

#include "remote/ssh.h"

namespace cordon {
namespace {

SshDestination destination_of(const Plan& plan) {
  SshDestination destination{.name = need_option(plan, "host", "DESTINATION"),
                             .folder = option_of(plan, "folder")};
  if (destination.name.starts_with('-')) fail("host={} is not a destination", destination.name);
  if (!destination.folder.empty() && !destination.folder.starts_with('/'))
    fail("folder={}: give a full path on that machine", destination.folder);
  return destination;
}

class SshBackend : public Backend {
 public:
  [[nodiscard]] Guarantees guarantees() const override {
    return far_guarantees("ssh", FarSide::jail, "host folder ssh-config send-history");
  }

  [[nodiscard]] std::optional<std::string> obstacle(const Place& place,
                                                    bool /*by_trying*/) const override {
    return lack_of("ssh", "openssh-client", place, false);
  }

  void complete(Plan& plan) const override { plan.far->place = destination_of(plan).name; }

  [[nodiscard]] StartedGuest start(const Plan& plan, const Enrol& /*enrol*/,
                                   const Herald& herald) const override {
    return start_over_ssh(plan, destination_of(plan), nullptr, herald);
  }
};

}  // namespace

const Backend& ssh_backend() {
  static const SshBackend kBackend;
  return kBackend;
}

}  // namespace cordon
