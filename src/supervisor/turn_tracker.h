// The supervisor's part in turns. It logs what an agent's hooks report, and keeps a cordon-turns
// process while commands run. A hook's message is hostile: it can mark a turn, add a bounded log
// entry and set the agent's state, and nothing else.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "protocol/channel.h"
#include "supervisor/run_log.h"
#include "supervisor/turn_recorder.h"
#include "sys/process.h"

namespace cordon::supervisor {

class TurnTracker {
 public:
  // Tells the guest to take hooks, if the plan has any. `directory` is the sandbox's.
  TurnTracker(const plan::Plan& plan, FdRef directory, pid_t guest, protocol::Channel& channel,
              RunLog& log, std::span<const std::string> secrets);
  TurnTracker(const TurnTracker&) = delete;
  TurnTracker& operator=(const TurnTracker&) = delete;
  // Waits for the last turn's checkpoint.
  ~TurnTracker();

  void note_main_command(const message::Spawn& request);
  void accept(const message::Hook& hook);
  void watch(Poller& poller, bool has_commands);
  [[nodiscard]] std::optional<Clock::time_point> due() const;

 private:
  struct WaitingHook {
    uint32_t number = 0;
    Clock::time_point deadline;
  };

  std::string scrub(const message::Hook& hook);
  void enqueue(TurnEvent event);
  void start();
  void send_next();
  void receive();
  void release_hooks();

  const plan::Plan& plan_;
  FdRef directory_;
  pid_t guest_;
  protocol::Channel& channel_;
  RunLog& log_;
  std::span<const std::string> secrets_;
  // Empty if only a hook starts the process.
  std::optional<Clock::duration> delay_;
  std::optional<Clock::time_point> start_due_;
  Process process_;
  Fd socket_;
  bool is_closing_ = false;
  std::deque<TurnEvent> events_;  // not yet recorded
  bool is_sent_ = false;          // the first of them is with the process
  protocol::HookKind last_state_ = protocol::HookKind::stop;
  std::vector<WaitingHook> waiting_;
  uint64_t prompts_ = 0;
  Clock::time_point prompts_paid_until_;
  Clock::time_point stops_paid_until_;
  bool has_prompt_ = false;  // one has begun a turn since the last stop
  std::optional<std::vector<std::string>> masked_values_;
};

}  // namespace cordon::supervisor
