#include "backend/ssh/ssh_backend.h"

#include "remote/ssh.h"

namespace cordon {
namespace {

SshDestination destination_of(const Plan& plan) {
  SshDestination destination{.name = need_option(plan, "host", "DESTINATION"),
                             .directory = option_of(plan, "folder")};
  if (destination.name.starts_with('-')) fail("host={} is not a destination", destination.name);
  if (!destination.directory.empty() && !destination.directory.starts_with('/'))
    fail("directory={}: give a full path on that machine", destination.directory);
  return destination;
}

class SshBackend : public Backend {
 public:
  [[nodiscard]] BackendSpec spec() const override {
    return remote_spec("ssh", RemoteKind::jail, "host folder ssh-config send-history");
  }

  [[nodiscard]] std::optional<std::string> obstacle(const Place& place,
                                                    bool /*by_trying*/) const override {
    return program_obstacle("ssh", "openssh-client", place, false);
  }

  void complete(Plan& plan) const override { plan.remote->place = destination_of(plan).name; }

  [[nodiscard]] StartedGuest start(const Plan& plan, const JoinCgroups& /*join_cgroups*/,
                                   const ProgressReporter& reporter) const override {
    return start_over_ssh(plan, destination_of(plan), nullptr, reporter);
  }
};

}  // namespace

const Backend& ssh_backend() {
  static const SshBackend kBackend;
  return kBackend;
}

}  // namespace cordon
