// One sandbox's folder in the state folder: what it is for, who is using it, and how it was left.
#pragma once

#include <optional>
#include <string>

#include "policy/sandbox_name.h"
#include "state/state_folder.h"
#include "state/status.h"

namespace cordon {

class SandboxFolder {
 public:
  static std::optional<SandboxFolder> open(const StateFolder& state, const SandboxName& name);
  // Comes claimed for a run. Nothing if the name is taken.
  static std::optional<SandboxFolder> create(const StateFolder& state, const SandboxName& name,
                                             const std::string& workspace, Lifetime lifetime);

  [[nodiscard]] const SandboxName& name() const { return name_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string state_path() const;
  [[nodiscard]] const std::string& workspace() const { return workspace_; }
  [[nodiscard]] FdRef fd() const { return fd_; }

  // Both wait for a command such as apply to finish, and return false if a run is going on or the
  // sandbox is gone. Others wait for a claim to edit, and pass by a claim to run.
  bool claim_for_run();
  bool claim_for_edit();
  void release();
  // Whether someone else has claimed it for a run. It does not wait.
  [[nodiscard]] bool is_running() const;
  [[nodiscard]] bool is_removed() const;

  // Its `image` is always set.
  [[nodiscard]] Status status() const;
  void save(const Status& status);

  // Needs a claim.
  void remove();

 private:
  SandboxFolder(SandboxName name, std::string path)
      : name_(std::move(name)), path_(std::move(path)) {}

  SandboxName name_;
  std::string path_;
  std::string workspace_;
  Fd fd_;
  Fd status_;  // also carries the locks
};

// Removes what killed commands left: sandboxes of --rm runs, and half-made or half-removed ones.
void sweep_abandoned(const StateFolder& state);

std::string current_boot();

}  // namespace cordon
