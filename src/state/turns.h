// A sandbox's turns: what each was asked, which files it changed, and the state before it.
// docs/turns.md gives the rules. To change them, a caller must hold the sandbox's lock or, for a
// running sandbox, the lock of a hold.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "state/checkpoints.h"
#include "state/turn_number.h"
#include "state/turn_states.h"
#include "workspace/change_set.h"
#include "workspace/patch.h"
#include "workspace/turn_return.h"

namespace cordon::state {

struct Turn {
  struct File {
    std::string path;
    char status = 'M';
    static auto fields(auto& self) { return std::tie(self.path, self.status); }
  };

  uint32_t number = 0;
  std::string prompt;        // without `is_reported`, Cordon's own note of a rollback
  bool is_reported = false;  // a hook began it, so a pause does not end it
  int64_t started = 0;
  int64_t ended = 0;  // while it is open, the time of its last change
  bool is_open = true;
  uint64_t log_from = 0;  // the number of the log's entries before it
  StateId before = 0;     // 0 once it has been thinned
  uint64_t file_count = 0;
  std::vector<File> first_files;  // these outlast the thinning
  bool moves_refs = false;
  uint64_t lines_added = 0;
  uint64_t lines_removed = 0;

  [[nodiscard]] bool is_rollback() const { return !is_reported && !prompt.empty(); }
  [[nodiscard]] bool is_empty() const { return file_count == 0 && !moves_refs && !is_rollback(); }
  static auto fields(auto& self) {
    return std::tie(self.number, self.prompt, self.is_reported, self.started, self.ended,
                    self.is_open, self.log_from, self.before, self.file_count, self.first_files,
                    self.moves_refs, self.lines_added, self.lines_removed);
  }
};

struct TurnIndex {
  static constexpr uint8_t kVersion = 1;
  int64_t run_started = 0;  // of the last run that recorded turns
  StateId state = 0;        // the newest
  uint32_t last_number = 0;
  uint64_t log_mark = 0;  // the number of the log's entries when a turn last ended
  std::vector<Turn> turns;

  static auto fields(auto& self) {
    return std::tie(self.run_started, self.state, self.last_number, self.log_mark, self.turns);
  }
};

// Changes between two saved versions, or between one and the tree, for a Differ.
struct TurnDiff {
  workspace::ChangeSet set;
  workspace::Differ::Open open_before;
  workspace::Differ::Open open_after;  // empty for the tree itself
};

class Turns {
 public:
  using Trees = std::span<const workspace::StagedTree>;

  explicit Turns(const SandboxDirectory& directory);

  [[nodiscard]] const TurnIndex& index() const { return index_; }
  // Null if the last turn has ended.
  [[nodiscard]] const Turn* open_turn() const;
  // Both throw if there is no such turn, and the second also if it has been thinned.
  [[nodiscard]] const Turn& find(TurnNumber number) const;
  [[nodiscard]] const Turn& find_saved(TurnNumber number) const;
  [[nodiscard]] std::vector<Turn::File> files_of(const Turn& turn) const;

  // The next five record, and `save` stores the result.

  // Takes the manifests, as a run's start has saved them, for the state before its first turn.
  void begin_run(Trees trees, int64_t run_started);
  // Saves the state that the manifests describe. With `is_own_work`, the files that differ from the
  // last state count for the open turn, or begin one at the time `since`. Returns whether any of
  // them is more than an ignored file.
  bool note_files(Trees trees, bool is_own_work, int64_t since);
  // The last turn must have ended.
  void begin_turn(std::string prompt, int64_t time, uint64_t log_from);
  // For an agent that goes on after it has reported the end of its turn.
  void reopen_turn();
  void end_turn(int64_t time);
  void save();

  // Runs `apply`, and records what it has brought to the host. A failure to record is not thrown.
  void note_apply(Trees trees, const std::function<void()>& apply);
  // Before a rollback to `target`, saves the present state as that before a turn of its own.
  // Returns a turn that has this state, unless it is too large for one.
  std::optional<TurnNumber> keep_replaced(Trees trees, TurnNumber target);

  // The results are valid for as long as this object and the tree are.
  TurnDiff changes_of(TurnNumber number);
  // StagedTree::look must have run, for this and for `roll_back`.
  TurnDiff changes_since(TurnNumber number, const workspace::StagedTree& tree);

  // Throws unless `roll_back` can return these trees to the state before the turn.
  void check_fits(TurnNumber number, const SandboxDirectory& target, Trees trees);
  // `target` is the sandbox that has the trees: this one, or a fork of it.
  RolledBack roll_back(TurnNumber number, const SandboxDirectory& target, Trees trees);

 private:
  using Steps = std::vector<workspace::FileStep>;

  [[nodiscard]] TurnState state_before(TurnNumber number) const;
  [[nodiscard]] std::vector<workspace::ReturnPoint> return_points(TurnNumber number) const;
  std::vector<workspace::ReturnPlan> plan_returns(TurnNumber number, Trees trees);
  [[nodiscard]] Steps read_steps(uint32_t number) const;
  void add_steps(Turn& turn, const Steps& added);
  void save_state(const TurnState& state, Trees trees);
  // Whether its list of paths alone would take too much of the budget.
  [[nodiscard]] bool is_too_large(const TurnState& state) const;
  void store(TurnState& state, Trees trees, bool is_current);
  [[nodiscard]] uint64_t budget() const;
  void thin_by_count();
  void make_room(uint64_t bytes);
  void drop_checkpoint(Turn& turn);
  void sweep();
  Fd open_version(const workspace::Stamp& stamp);
  workspace::Stamp shown_stamp(const workspace::Stamp& stamp);

  const SandboxDirectory& directory_;
  TurnStates states_;
  TurnIndex index_;
  std::string saved_index_;
  uint32_t spared_ = 0;            // the turn that a rollback is about to need
  std::vector<StateId> replaced_;  // to be removed once the index no longer names them
  std::unordered_map<workspace::Stamp, std::string, workspace::StampHash> bases_;  // for a diff
};

}  // namespace cordon::state
