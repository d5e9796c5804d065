// Lets a command work on the trees of a running sandbox. Meanwhile the sandbox does not follow the
// host and starts no command. If the holder dies, the supervisor lets everything go on.
#pragma once

#include <memory>
#include <optional>

#include "client/live.h"
#include "state/checkpoints.h"
#include "supervisor/live_trees.h"
#include "sys/signals.h"

namespace cordon::ops {

class LiveHold {
 public:
  // Waits for any other holder. Returns null if the sandbox has stopped meanwhile.
  static std::unique_ptr<LiveHold> take(state::SandboxDirectory& directory);
  LiveHold(state::SandboxDirectory& directory, std::unique_ptr<client::LiveSandbox> live);
  LiveHold(const LiveHold&) = delete;
  LiveHold& operator=(const LiveHold&) = delete;
  ~LiveHold();

  // `staging` must outlive the hold, or the next `detach`.
  void attach(state::Staging& staging);
  void detach() { trees_.reset(); }
  // Brings a remote sandbox's files here, and keeps them as they are until `finish`.
  void fetch();
  // Stops the workload, and fetches. Waits briefly for a moment when git is not at work in it.
  void pause();
  void resume();
  // Git's locks do not reach a remote sandbox, so one that will be written to stays paused.
  void resume_unless_remote();

  [[nodiscard]] bool follows() const { return view_.follows; }
  [[nodiscard]] Owner inside() const { return {view_.uid, view_.gid}; }
  workspace::RefreshResult refresh(bool follows, bool holds_git = true);
  // Notes files, by their absolute paths, that have been written other than by `refresh`.
  void note_written(const std::vector<std::string>& paths);
  // Call between a look at the trees and a change to them. What the workload has written so far
  // then counts for its turn, and what changes until `finish` does not.
  void note_turn();
  // Sends what has been written to a remote sandbox, or tells a VM's kernel of it, and resumes.
  void finish();

  [[nodiscard]] state::LiveCheckpoint for_checkpoints();

 private:
  void note_turn_files(bool is_own_work);

  state::SandboxDirectory& directory_;
  std::unique_ptr<client::LiveSandbox> live_;
  // Ctrl-Z must not leave the sandbox paused.
  SignalQueue ignored_{{SIGTSTP, SIGTTIN, SIGTTOU}};
  confine::Overlays overlays_;
  reply::LiveView view_;
  state::Staging* staging_ = nullptr;
  std::optional<supervisor::LiveTrees> trees_;
  Fd push_;
  std::vector<std::string> written_;
  bool is_paused_ = false;
  bool has_noted_turn_ = false;
  bool ends_turn_ = false;  // the user's own action ends a turn that has no prompt
};

// Whether a git command in the sandbox is halfway through its update of the index and the refs.
bool is_git_at_work(std::span<const workspace::StagedTree> trees);

}  // namespace cordon::ops
