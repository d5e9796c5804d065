// The caller's side of one command: its standard descriptors, its terminal and its signals.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "protocol/channel.h"
#include "protocol/command_client.h"
#include "protocol/outcome.h"
#include "protocol/streams.h"
#include "screen/modes.h"
#include "screen/sequences.h"
#include "supervisor/hints.h"
#include "supervisor/main_command.h"
#include "supervisor/pasted_images.h"
#include "supervisor/pipe_relay.h"
#include "supervisor/terminal.h"
#include "sys/signals.h"

namespace cordon::supervisor {

// The signals that a session passes on or acts on, except those that the caller ignores.
std::vector<int> supervised_signals();

class Session : public MainCommand {
 public:
  // The last two look at a shared terminal, and detach at Ctrl-\ or a hang-up. A viewer also
  // detaches at SIGTERM, which the others forward.
  enum class Role { owner, starter, viewer };
  struct Peer {
    bool passes_descriptors = false;
    Owner workload;
    // Called before this process is suspended, and again when it resumes.
    std::function<void(bool is_paused)> pause = [](bool) {};
    PastedImages::Target pastes;
    Role role = Role::owner;
  };

  // Wires `request` to this process's standard descriptors. `passed` receives the descriptors that
  // must be sent with it.
  Session(protocol::Channel& channel, protocol::Streams& streams, SignalQueue& signals, Peer peer,
          message::Spawn& request, TerminalChoice choice, std::vector<Fd>& passed);

  void handle(const protocol::CommandEvent& event) override;
  void set_sandbox_outcome(protocol::Outcome outcome) {
    command_.set_sandbox_outcome(std::move(outcome));
  }
  void watch(Poller& poller) override;

  [[nodiscard]] bool has_ended() const override { return command_.has_ended(); }
  [[nodiscard]] bool is_over() const override {
    return command_.has_ended() || channel_.is_closed();
  }
  [[nodiscard]] bool is_done() const override;
  [[nodiscard]] bool is_interrupted() const override {
    return is_interrupted_ || command_.was_killed();
  }
  [[nodiscard]] bool has_started() const override { return !command_.has_failed_to_start(); }
  [[nodiscard]] bool has_detached() const { return has_detached_; }
  // Restores the terminal's modes.
  protocol::Outcome finish(protocol::Usage& usage) override;

 private:
  void wire(message::Spawn& request, int fd, std::vector<Fd>& passed);
  void connect_terminal(message::Spawn& request);
  bool intercept_keys(std::string_view keys);
  void leave_shared_terminal();
  void forward_signals();
  void take_keyboard();
  void suspend();
  [[nodiscard]] protocol::Outcome outcome() const;

  protocol::Channel& channel_;
  protocol::Streams& streams_;
  SignalQueue& signals_;
  Peer peer_;

  protocol::CommandClient command_;
  std::deque<PipeRelay> relays_;
  protocol::Interrupt interrupt_;
  bool is_interrupted_ = false;
  int output_error_ = 0;
  std::optional<off_t> input_start_;
  uint64_t input_sent_ = 0;

  Hints hints_;

  std::optional<HostTerminal> terminal_;
  PastedImages pasted_images_{peer_.pastes};
  Clock::time_point suspend_key_time_;
  bool other_program_has_keyboard_ = false;

  bool has_detached_ = false;
  screen::Splitter splitter_;
  screen::Modes modes_;  // what a shared terminal has set in this one
};

}  // namespace cordon::supervisor
