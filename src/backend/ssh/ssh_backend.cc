#include "backend/ssh/ssh_backend.h"

#include "remote/ssh.h"

namespace cordon::backend {
namespace {

remote::SshDestination destination_of(const plan::Plan& plan) {
  remote::SshDestination destination{.name = remote::need_option(plan, "host", "DESTINATION"),
                                     .directory = remote::option_of(plan, "folder")};
  if (destination.name.starts_with('-')) fail("host={} is not a destination", destination.name);
  if (!destination.directory.empty() && !destination.directory.starts_with('/'))
    fail("directory={}: give a full path on that machine", destination.directory);
  return destination;
}

class SshBackend : public Backend {
 public:
  [[nodiscard]] plan::BackendSpec spec() const override {
    return remote::remote_spec("ssh", protocol::RemoteKind::jail,
                               "host folder ssh-config send-history");
  }

  [[nodiscard]] std::optional<std::string> obstacle(const plan::Place& place,
                                                    bool /*by_trying*/) const override {
    return program_obstacle("ssh", "openssh-client", place, false);
  }

  void complete(plan::Plan& plan) const override { plan.remote->place = destination_of(plan).name; }

  [[nodiscard]] confine::StartedGuest start(const plan::Plan& plan,
                                            const confine::JoinCgroups& /*join_cgroups*/,
                                            const ProgressReporter& reporter) const override {
    return remote::start_over_ssh(plan, destination_of(plan), nullptr, reporter);
  }
};

}  // namespace

const Backend& ssh_backend() {
  static const SshBackend kBackend;
  return kBackend;
}

}  // namespace cordon::backend
