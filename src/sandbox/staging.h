// A sandbox's staged trees taken together, and kept in step with its status.
#pragma once

#include <span>
#include <vector>

#include "plan/facts.h"
#include "plan/plan.h"
#include "sandbox/sandbox_folder.h"
#include "workspace/change_set.h"
#include "workspace/ledger.h"

namespace cordon {

class Staging {
 public:
  explicit Staging(SandboxFolder& folder);

  [[nodiscard]] std::span<StagedTree> trees() { return trees_; }
  [[nodiscard]] const Status& status() const { return status_; }
  [[nodiscard]] Storage storage() const;
  // Whether the sandbox has outlived its purpose.
  [[nodiscard]] bool is_spent() const;

  // Only reads, so it needs no claim, and works on a live sandbox too.
  [[nodiscard]] ChangeSet changes() const;

  // The rest need a claim.

  // Deals with a run that was killed, a restart, and copies that the host has left behind.
  void recover(const Notify& notify);
  void prepare(const Plan& plan, const Notify& notify);
  void begin_run(int64_t time);
  // Brings the baselines and the status up to date.
  ChangeSet settle();
  void clear();

 private:
  void open_trees();
  [[nodiscard]] std::vector<Survey> survey_all() const;

  SandboxFolder& folder_;
  Status status_;
  std::vector<StagedTree> trees_;  // the workspace first
  std::vector<RunStart> starts_;   // one for each tree, during a run of this process
};

}  // namespace cordon
