#include "remote/provisioner.h"

#include <sys/file.h>

#include "base/text.h"
#include "sys/tree.h"

namespace cordon::remote {
namespace {

std::optional<std::string> take_down(const Provisioner& provisioner, const std::string& directory) {
  try {
    provisioner.down(directory);
    remove_tree(kCurrentDirectory, directory);
    return std::nullopt;
  } catch (const std::exception& error) {
    return fmt::format("the machine {} may still be there: {}; `cordon gc` tries again",
                       base_name(directory), error.what());
  }
}

// The run holds a flock on the machine's directory, which tells `gc` that the machine is in use.
class Machine {
 public:
  Machine(const plan::Plan& plan, const Provisioner& provisioner, backend::Announce warn)
      : provisioner_(provisioner), warn_(std::move(warn)) {
    const std::string all = machines_directory(plan.state_directory, plan.backend.name);
    make_directories(all, S_IRWXU);
    const Fd parent = open_file(kCurrentDirectory, all, kOpenDirectory);
    check(flock(parent.get(), LOCK_SH), "lock {}", all);
    directory_ = join(all, "cordon-" + random_hex(8));
    make_directory(kCurrentDirectory, directory_, S_IRWXU);
    lock_ = open_file(kCurrentDirectory, directory_, kOpenDirectory);
    lock_exclusively(lock_, directory_);
  }
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;

  ~Machine() {
    if (const auto failure = take_down(provisioner_, directory_)) warn_("warning: " + *failure);
  }

  [[nodiscard]] const std::string& directory() const { return directory_; }

 private:
  const Provisioner& provisioner_;
  backend::Announce warn_;
  std::string directory_;
  Fd lock_;
};

}  // namespace

std::string machines_directory(const std::string& state_directory, std::string_view backend) {
  return fmt::format("{}/machines/{}", state_directory, backend);
}

confine::StartedGuest start_on_new_machine(const plan::Plan& plan, const Provisioner& provisioner,
                                           const backend::ProgressReporter& reporter) {
  const auto machine = std::make_shared<Machine>(plan, provisioner, reporter.announce);
  provisioner.up(plan, machine->directory(), reporter);
  return start_over_ssh(plan, provisioner.destination(plan, machine->directory()), machine,
                        reporter);
}

backend::SweepResult sweep_machines(const plan::Place& place, std::string_view backend,
                                    const Provisioner& provisioner) {
  const std::string path = machines_directory(place.state_directory.path, backend);
  std::vector<std::pair<std::string, Fd>> abandoned;
  // The lock on the parent keeps this from seeing a new directory before its run has locked it.
  if (const Fd all = try_open(kCurrentDirectory, path, kOpenDirectory)) {
    lock_exclusively(all, path);
    for (const DirectoryEntry& entry : list_directory(all)) {
      Fd lock = try_open(all, entry.name, kOpenDirectory);
      if (lock && flock(lock.get(), LOCK_EX | LOCK_NB) == 0)
        abandoned.emplace_back(join(path, entry.name), std::move(lock));
    }
  }
  backend::SweepResult tidied;
  for (const auto& [directory, lock] : abandoned) {
    const std::optional<std::string> failure = take_down(provisioner, directory);
    failure ? tidied.failures.push_back(*failure) : static_cast<void>(++tidied.machines);
  }
  return tidied;
}

void await_login(const plan::Plan& plan, const SshDestination& destination,
                 std::chrono::milliseconds timeout) {
  const Clock::time_point deadline = Clock::now() + timeout;
  for (;;) {
    const ToolOutput result =
        call_tool({ssh_command(plan, destination, {"true"}), without_secrets(plan)});
    if (result.has_succeeded) return;
    if (Clock::now() >= deadline)
      fail("cannot log in to {}: ssh says: {}", destination.name, error_line(result.stderr_text));
    wait_or_interrupt(-1, 0, Clock::now() + std::chrono::seconds(1));
  }
}

}  // namespace cordon::remote
