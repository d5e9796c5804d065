// A sandbox's staged trees taken together, and kept in step with its status.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "plan/host/facts.h"
#include "plan/plan.h"
#include "state/sandbox_directory.h"
#include "workspace/change_set.h"
#include "workspace/ledger.h"
#include "workspace/refresh.h"

namespace cordon::state {

// The subdirectories of a sandbox's "trees", indexed by Change::tree.
inline constexpr std::array kTreeNames = {"workspace", "git"};

// A file that lists the workspace files from which the sandbox's policies were read.
inline constexpr const char* kPolicyFiles = "policy-files";

class Staging {
 public:
  explicit Staging(SandboxDirectory& directory);
  // For a caller that holds the sandbox's lock. First recovers from a killed command or a reboot.
  static Staging claimed(SandboxDirectory& directory, const workspace::Notify& notify);

  [[nodiscard]] std::span<workspace::StagedTree> trees() { return trees_; }
  [[nodiscard]] const Status& status() const { return status_; }
  [[nodiscard]] plan::Storage storage() const;

  // Only reads, so it needs no lock and works on a live sandbox too.
  [[nodiscard]] workspace::ChangeSet changes(const workspace::SurveyOptions& options = {}) const;
  // For a running sandbox, whose files may have changed since they were last examined.
  void forget_look() { is_exact_ = false; }

  // The remaining methods need the sandbox's lock. `finish_git_files` and `revert` also work under
  // a hold on a running sandbox.

  // Makes the home, the image layer and the trees ready for a start. Afterwards, `storage` may have
  // other layers than the plan.
  workspace::RefreshResult prepare(const plan::Plan& plan, const workspace::CopyProgress& progress);
  // Records the image that later starts continue on, and tells the user if it replaces another.
  void keep_image(const plan::Plan& plan, const workspace::Notify& notify);
  void set_lifetime(Lifetime lifetime);
  void begin_run(int64_t time);
  // Brings the baselines and the status up to date, and starts a flush if there is something new.
  workspace::ChangeSet settle();
  // As `settle`, but returns nullopt, without listing the changes, if a run has added none.
  std::optional<workspace::ChangeSet> settle_run();
  // Takes out of git's files what is valid only during a run. `settle` does this too, unless the
  // disk is full.
  void finish_git_files();
  // Discards the changes in `set` that `is_chosen` selects, so that the host's versions show again.
  void revert(const workspace::ChangeSet& set,
              const std::function<bool(const workspace::Change&)>& is_chosen);
  // Discards everything. Needs no room, and works even if the changes cannot be listed.
  void clear();
  // As `settle`, but a snapshot that holds no change any more is taken anew at the next start.
  void settle_applied();
  // For a sandbox that is about to be removed.
  void keep_trees_as_spares() noexcept;

 private:
  workspace::ChangeSet settle(bool keeps_snapshot);
  [[nodiscard]] bool is_live() const { return !trees_.empty() && trees_.front().is_live(); }
  void open_trees();
  void recover();
  void recover_from_reboot();
  workspace::StagedTree find_tree(size_t index, const plan::StagedTreePlan& wanted);
  bool look(bool skims) const;  // NOLINT(modernize-use-nodiscard): few callers skim
  void save_settled(bool is_stored);
  void drop_changes(uint64_t flags, bool keeps_snapshot);
  [[nodiscard]] bool has_snapshot_to_keep() const;
  Fd join_shared_home(const std::string& path, bool& is_alone);
  [[nodiscard]] bool survived_restart() const;
  [[nodiscard]] std::vector<workspace::Survey> survey_all(
      const workspace::SurveyOptions& options = {}) const;
  [[nodiscard]] workspace::ChangeSet collect(std::vector<workspace::Survey> surveys) const;

  SandboxDirectory& directory_;
  Status status_;
  std::vector<workspace::StagedTree> trees_;
  Fd home_lock_;
  // The manifests are exact, as the trees have been examined whole since anything last ran.
  mutable bool is_exact_ = false;
};

// Gives a sandbox whose files have just been copied the status that they had, and flushes them.
void adopt_status(SandboxDirectory& directory, Status status, Lifetime lifetime,
                  bool flushes = true);

// Counts the changes as a listing shows them: all of git's own files count as one.
size_t count_listed(const workspace::ChangeSet& set);

// Records a file that a run left next to the workspace, so that `holds_work` is true for as long as
// the file exists. `stored` is its path in the state directory.
void note_left_beside(const SandboxDirectory& directory, const std::string& stored);

// Whether the sandbox has changes (possibly not counted yet), checkpoints, or a file recorded by
// note_left_beside.
bool holds_work(const SandboxDirectory& directory);
// Whether the sandbox has changed an image's files or has files in a volume, which no `diff` shows.
// Cordon never removes such a sandbox unasked. The caller must hold the sandbox's lock.
bool holds_image_changes(const SandboxDirectory& directory);
// Whether the sandbox's Lifetime is over, so that it should be removed.
bool is_expired(const SandboxDirectory& directory);

}  // namespace cordon::state
