// A sandbox's staged trees taken together, and kept in step with its status.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "plan/host/facts.h"
#include "plan/plan.h"
#include "state/sandbox_folder.h"
#include "workspace/change_set.h"
#include "workspace/ledger.h"

namespace cordon {

// The folders in a sandbox's "trees", in the order that a change's `tree` counts.
inline constexpr std::array kTreeNames = {"workspace", "git"};

// Lists the files in the workspace that a policy of the sandbox was read from.
inline constexpr const char* kPolicyFiles = "policy-files";

class Staging {
 public:
  explicit Staging(SandboxFolder& folder);
  // For the holder of a claim: first deals with a killed command, a restart, and staged copies that
  // the host has left behind.
  static Staging claimed(SandboxFolder& folder, const Notify& notify);

  [[nodiscard]] std::span<StagedTree> trees() { return trees_; }
  [[nodiscard]] const Status& status() const { return status_; }
  [[nodiscard]] Storage storage() const;

  // Only reads, so it needs no claim, and works on a live sandbox too.
  [[nodiscard]] ChangeSet changes() const;

  // The rest need a claim.

  void prepare(const Plan& plan, const Notify& notify);
  // Records the image that later starts continue on, and says if it replaces another.
  void keep_image(const Plan& plan, const Notify& notify);
  void begin_run(int64_t time);
  // Brings the baselines and the status up to date, and starts a flush if there is something new.
  ChangeSet settle();
  // Waits until the staged files are on the disk.
  void flush() const;
  // Gives the chosen ones among `set`'s changes up, so that the host's versions show again.
  void revert(const ChangeSet& set, const std::function<bool(const Change&)>& is_chosen);
  void clear();
  // For a backend that has no overlay. `owner` is its workload.
  void turn_into_copies(Owner owner);

 private:
  void open_trees();
  void recover();
  Fd join_shared_home(const std::string& path);
  [[nodiscard]] bool survived_restart() const;
  [[nodiscard]] std::vector<Survey> survey_all() const;
  [[nodiscard]] ChangeSet collect(const std::vector<Survey>& surveys) const;

  SandboxFolder& folder_;
  Status status_;
  std::vector<StagedTree> trees_;
  Fd home_lock_;
  std::vector<RunStart> starts_;  // one for each tree, during a run of this process
};

// How many a list would show. Git's own files count as one, however many there are.
size_t count_listed(const ChangeSet& set);

// Makes the file at `stored`, in the state folder, count as its work for as long as that is there.
void note_left_beside(const SandboxFolder& folder, const std::string& stored);

// Whether it has changes, perhaps ones that are not counted yet, checkpoints, or such a file.
bool holds_work(const SandboxFolder& folder);
// Whether it has outlived its purpose.
bool is_spent(const SandboxFolder& folder);

}  // namespace cordon
