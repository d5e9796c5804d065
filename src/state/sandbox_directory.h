// One sandbox's directory within the state directory: its workspace, its lock and its status.
#pragma once

#include <optional>
#include <string>

#include "policy/sandbox_name.h"
#include "state/state_directory.h"
#include "state/status.h"

namespace cordon::state {

class SandboxDirectory {
 public:
  static std::optional<SandboxDirectory> open(const StateDirectory& state,
                                              const policy::SandboxName& name);
  // The new sandbox is already locked for a run. Returns nullopt if the name is taken.
  static std::optional<SandboxDirectory> create(const StateDirectory& state,
                                                const policy::SandboxName& name,
                                                const std::string& workspace, Lifetime lifetime);

  [[nodiscard]] const policy::SandboxName& name() const { return name_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string state_path() const;
  // The directory with the frozen layers of all sandboxes.
  [[nodiscard]] std::string layers_path() const;
  [[nodiscard]] const std::string& workspace() const { return workspace_; }
  [[nodiscard]] FdRef fd() const { return fd_; }

  // Take the sandbox's lock. Both wait for an edit such as `apply` to finish, and return false if a
  // run holds the lock or the sandbox has been removed.
  bool claim_for_run();
  bool claim_for_edit();
  // For a command that works on the trees of a running sandbox. Waits for any other such command.
  void lock_for_hold();
  // Waits until no command has that lock.
  void await_holder();
  void release();
  // Whether a run holds the lock through another descriptor. Does not block.
  [[nodiscard]] bool is_running() const;
  [[nodiscard]] bool is_removed() const;

  // The result's `image` is always set.
  [[nodiscard]] Status status() const;
  void save(const Status& status);

  // The caller must hold the lock.
  void remove();

 private:
  SandboxDirectory(policy::SandboxName name, std::string path)
      : name_(std::move(name)), path_(std::move(path)) {}

  policy::SandboxName name_;
  std::string path_;
  std::string workspace_;
  Fd fd_;
  Fd status_;  // also carries the locks
};

// Removes what killed commands left behind: the sandboxes of --rm runs, and half-created or
// half-removed ones.
void sweep_abandoned(const StateDirectory& state);

std::string current_boot();

}  // namespace cordon::state
