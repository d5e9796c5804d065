// One sandbox's folder in the state folder: what it is for, who is using it, and how it was left.
#pragma once

#include <optional>
#include <string>
#include <tuple>

#include "policy/sandbox_name.h"
#include "sandbox/state/state_folder.h"

namespace cordon {

// How long a sandbox is kept.
enum class Lifetime : uint8_t {
  lasting,        // the default one, or one that the user named
  while_changed,  // one that Cordon named; it goes when it holds no change
  one_run,
};
constexpr Lifetime last_value(Lifetime /*any*/) { return Lifetime::one_run; }

struct Status {
  Lifetime lifetime = Lifetime::lasting;
  std::string boot;              // the boot in which it was last used
  int64_t used = 0;              // when
  int64_t run_started = 0;       // not 0 while the baseline lacks a run's changes
  int64_t settled = 0;           // when the baseline was last brought up to date
  uint64_t changes = 0;          // how many a list would show
  std::string changes_hash;      // tells whether a run added to them
  bool review_at_start = false;  // it holds copies that the host may have left behind
  bool suspect = false;          // the machine went down before the changes were flushed

  static auto fields(auto& self) {
    return std::tie(self.lifetime, self.boot, self.used, self.run_started, self.settled,
                    self.changes, self.changes_hash, self.review_at_start, self.suspect);
  }
};

class SandboxFolder {
 public:
  static std::optional<SandboxFolder> open(const StateFolder& state, const SandboxName& name);
  // Comes claimed for a run. Nothing if the name is taken.
  static std::optional<SandboxFolder> create(const StateFolder& state, const SandboxName& name,
                                             const std::string& workspace, Lifetime lifetime);

  [[nodiscard]] const SandboxName& name() const { return name_; }
  [[nodiscard]] const std::string& path() const { return path_; }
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
