// The host's side of the channel: one event loop for a sandbox's commands, control clients, network
// and log.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "confine/started_guest.h"
#include "limits/watchdog.h"
#include "supervisor/control_server.h"
#include "supervisor/follower.h"
#include "supervisor/git_proxy.h"
#include "supervisor/lifecycle.h"
#include "supervisor/memory_kills.h"
#include "supervisor/session.h"
#include "supervisor/turn_tracker.h"
#include "sys/memory.h"
#include "workspace/ledger.h"

namespace cordon::supervisor {

inline constexpr std::chrono::seconds kDefaultGrace(5);

class Supervisor {
 public:
  struct Parts {
    const plan::Plan& plan;
    confine::StartedGuest& guest;
    limits::Watchdog& watchdog;
    Follower& follower;
    Network& network;
    RunLog& log;
    SignalQueue& signals;
    FdRef directory;  // the sandbox's directory, for the control socket
    const workspace::Notify& notify;
    bool is_for_copy;  // serves only `cordon cp`, and stops after its last client
  };

  explicit Supervisor(const Parts& parts);

  // Runs a command without logging or showing it. Returns its output if it succeeds within
  // `timeout`.
  std::optional<std::string> run_internal(std::vector<std::string> arguments,
                                          const std::string& directory, std::string_view input,
                                          std::chrono::milliseconds timeout);

  // Refuses commands until a client has taken the sandbox, and `on_taken` has not thrown.
  void wait_in_pool(std::function<void()> on_taken);

  // Returns once the engine answers, or the sandbox is ending. Throws if the engine fails.
  void start_container_engine();

  // Starts the sandbox's main command on this process's standard descriptors.
  void start(std::vector<std::string> arguments, TerminalChoice choice);
  // The same on a shared terminal. It lasts as long as the supervisor.
  const SharedTerminal& start_shared(std::vector<std::string> arguments,
                                     const SharedTerminal::Options& options);
  // Runs a dev container's commands for a start, and with `attaches` for an attach. Throws if the
  // user interrupts them.
  void run_lifecycle(bool attaches);
  // Serves until the main command is over or, without one, until the sandbox is stopped.
  protocol::Outcome supervise(protocol::Usage& usage);
  // Call once the guest has ended. Waits for active uploads, and closes the network.
  Incidents close_network();
  [[nodiscard]] bool has_started() const { return !session_ || session_->has_started(); }
  // The connections of the clients that wait for the sandbox to stop.
  std::vector<Fd> take_waiting() { return control_server_.take_waiting(); }
  [[nodiscard]] auto retirement() const { return control_server_.retirement(); }

 private:
  // Runs one iteration of the event loop. Returns true, without waiting, if `is_done` does.
  bool poll_once(const std::function<bool()>& is_done, std::optional<Clock::time_point> deadline);
  void handle(const protocol::StreamMessage& message);
  void handle(protocol::CommandEvent event);
  void handle(const message::Blocked& blocked) { parts_.network.note(blocked); }
  void handle(const message::Bridged& packet) { parts_.network.deliver(packet); }
  void handle(const message::Measured& usage) { control_server_.deliver(usage); }
  void handle(const message::FinalUsage& usage) { final_usage_ = usage; }
  void handle(const message::Traced& use) { parts_.log.traced(use); }
  void handle(const message::GitCall& call) { git_proxy_.accept(call); }
  void handle(const message::Hook& hook) { turns_.accept(hook); }
  void handle(const message::Log& log);
  void alert(const std::string& text);
  void spawn_main(message::Spawn request, std::vector<Fd> passed);
  void stop(std::chrono::milliseconds grace, std::string_view by);
  [[nodiscard]] std::string guest_failure() const;
  [[nodiscard]] protocol::Incident with_git_hint(protocol::Incident incident) const;
  void escalate_stop();
  bool count_memory_kills(uint64_t reported_by_vm = 0);
  void broadcast_ending();
  bool is_finished();
  void watch_signals(Poller& poller);
  Clock::time_point upload_deadline();

  Parts parts_;
  protocol::Channel channel_;
  protocol::Streams streams_;
  // Outlives the control server, as its end may wait for a client that waits for that server.
  TurnTracker turns_{parts_.plan, parts_.directory, parts_.guest.process.pid(),
                     channel_,    parts_.log,       parts_.network.secret_values()};
  Commands commands_;
  MemoryKills memory_kills_;
  ControlServer control_server_;
  GitProxy git_proxy_{parts_.plan, channel_, streams_, parts_.log};
  Lifecycle lifecycle_{parts_.plan, commands_, streams_, parts_.notify,
                       [this](const std::string& text) { alert(text); }};
  std::unique_ptr<MainCommand> session_;
  SharedTerminal* shared_ = nullptr;  // `session_`, if it is one
  std::optional<protocol::CommandClient> internal_command_;
  std::string guest_error_;  // the guest's own account of why it exited
  std::optional<message::FinalUsage> final_usage_;
  IdleRelease idle_;
  Clock::time_point started_ = Clock::now();
  std::optional<Clock::time_point> stop_due_;
  std::optional<Clock::time_point> stop_deadline_;  // when a stop request's grace period ends
  bool is_setting_up_ = false;                      // so no session takes the signals yet
  bool is_stopping_ = false;
  bool has_killed_ = false;
  bool has_sent_ending_ = false;
  std::optional<Clock::time_point> drain_deadline_;
  std::optional<Clock::time_point> end_due_;  // `drain_deadline_`, or later during an upload
};

}  // namespace cordon::supervisor
