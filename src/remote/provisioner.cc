#include "remote/provisioner.h"

#include <sys/file.h>

#include "base/text.h"
#include "sys/tree.h"

namespace cordon {
namespace {

std::optional<std::string> take_down(const Provisioner& provisioner, const std::string& folder) {
  try {
    provisioner.down(folder);
    remove_tree(kCurrentFolder, folder);
    return std::nullopt;
  } catch (const std::exception& error) {
    return fmt::format("the machine {} may still be there: {}; `cordon gc` tries again",
                       name_of(folder), error.what());
  }
}

// The run holds a flock on the machine's directory, which tells `gc` that the machine is in use.
class Machine {
 public:
  Machine(const Plan& plan, const Provisioner& provisioner, Announce warn)
      : provisioner_(provisioner), warn_(std::move(warn)) {
    const std::string all = machines_folder(plan.state_folder, plan.guarantees.backend);
    make_folders(all, S_IRWXU);
    const Fd parent = open_file(kCurrentFolder, all, kOpenFolder);
    check(flock(parent.get(), LOCK_SH), "lock {}", all);
    folder_ = join(all, "cordon-" + random_word(8));
    make_folder(kCurrentFolder, folder_, S_IRWXU);
    lock_ = open_file(kCurrentFolder, folder_, kOpenFolder);
    check(flock(lock_.get(), LOCK_EX), "lock {}", folder_);
  }
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;

  ~Machine() {
    if (const auto failure = take_down(provisioner_, folder_)) warn_("warning: " + *failure);
  }

  [[nodiscard]] const std::string& folder() const { return folder_; }

 private:
  const Provisioner& provisioner_;
  Announce warn_;
  std::string folder_;
  Fd lock_;
};

}  // namespace

std::string machines_folder(const std::string& state_folder, std::string_view backend) {
  return fmt::format("{}/machines/{}", state_folder, backend);
}

StartedGuest start_on_new_machine(const Plan& plan, const Provisioner& provisioner,
                                  const Herald& herald) {
  const auto machine = std::make_shared<Machine>(plan, provisioner, herald.announce);
  provisioner.up(plan, machine->folder(), herald);
  return start_over_ssh(plan, provisioner.destination(plan, machine->folder()), machine, herald);
}

Tidied sweep_machines(const Place& place, std::string_view backend,
                      const Provisioner& provisioner) {
  const std::string path = machines_folder(place.state_folder.path, backend);
  std::vector<std::pair<std::string, Fd>> abandoned;
  // The lock on the parent keeps this from seeing a new directory before its run has locked it.
  if (const Fd all = try_open(kCurrentFolder, path, kOpenFolder)) {
    check(flock(all.get(), LOCK_EX), "lock {}", path);
    for (const FolderEntry& entry : list_folder(all)) {
      Fd lock = try_open(all, entry.name, kOpenFolder);
      if (lock && flock(lock.get(), LOCK_EX | LOCK_NB) == 0)
        abandoned.emplace_back(join(path, entry.name), std::move(lock));
    }
  }
  Tidied tidied;
  for (const auto& [folder, lock] : abandoned) {
    const std::optional<std::string> failure = take_down(provisioner, folder);
    failure ? tidied.failures.push_back(*failure) : static_cast<void>(++tidied.machines);
  }
  return tidied;
}

void await_login(const Plan& plan, const SshDestination& destination,
                 std::chrono::milliseconds patience) {
  const Clock::time_point deadline = Clock::now() + patience;
  for (;;) {
    const ToolOutput result =
        call_tool({ssh_command(plan, destination, {"true"}), without_secrets(plan)});
    if (result.has_succeeded) return;
    if (Clock::now() >= deadline)
      fail("cannot log in to {}: ssh says: {}", destination.name, last_words(result.complaints));
    wait_or_interrupt(-1, 0, Clock::now() + std::chrono::seconds(1));
  }
}

}  // namespace cordon
