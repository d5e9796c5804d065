// A machine that is made for one run, and reached over ssh.
#pragma once

#include "remote/ssh.h"

namespace cordon::remote {

// `directory` holds the machine's local state, and is kept until the machine is known to be gone.
class Provisioner {
 public:
  virtual ~Provisioner() = default;

  // Must write all that `down` needs into the directory before it creates anything.
  virtual void up(const plan::Plan& plan, const std::string& directory,
                  const backend::ProgressReporter& reporter) const = 0;
  [[nodiscard]] virtual SshDestination destination(const plan::Plan& plan,
                                                   const std::string& directory) const = 0;
  // Removes whatever `up` has made, however far that got. Throws if something may be left.
  virtual void down(const std::string& directory) const = 0;
};

confine::StartedGuest start_on_new_machine(const plan::Plan& plan, const Provisioner& provisioner,
                                           const backend::ProgressReporter& reporter);

// Takes down the machines of `backend` whose runs were killed.
backend::SweepResult sweep_machines(const plan::Place& place, std::string_view backend,
                                    const Provisioner& provisioner);

// Where a backend keeps its machines' directories, each under the machine's name.
std::string machines_directory(const std::string& state_directory, std::string_view backend);

// Returns once ssh can log in. After `timeout`, throws with ssh's last error.
void await_login(const plan::Plan& plan, const SshDestination& destination,
                 std::chrono::milliseconds timeout);

}  // namespace cordon::remote
