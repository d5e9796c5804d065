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
#include "supervisor/hints.h"
#include "supervisor/pasted_images.h"
#include "supervisor/pipe_relay.h"
#include "supervisor/terminal.h"
#include "sys/signals.h"

namespace cordon::supervisor {

// The signals that a session passes on or acts on, except those that the caller ignores.
std::vector<int> supervised_signals();

class Session {
 public:
  struct Peer {
    bool passes_descriptors = false;
    Owner workload;
    // Called before this process is suspended, and again when it resumes.
    std::function<void(bool is_paused)> pause = [](bool) {};
    PastedImages::Target pastes;
  };

  // Wires `request` to this process's standard descriptors. `passed` receives the descriptors that
  // must be sent with it.
  Session(protocol::Channel& channel, protocol::Streams& streams, SignalQueue& signals, Peer peer,
          message::Spawn& request, TerminalChoice choice, std::vector<Fd>& passed);

  // Ignores an event about another command.
  void handle(const protocol::CommandEvent& event);
  void set_sandbox_outcome(protocol::Outcome outcome) {
    command_.set_sandbox_outcome(std::move(outcome));
  }
  // Must be called after Streams::watch.
  void watch(Poller& poller);

  [[nodiscard]] bool has_ended() const { return command_.has_ended(); }
  [[nodiscard]] bool is_over() const { return command_.has_ended() || channel_.is_closed(); }
  // Whether the command has ended and all of its output has been relayed.
  [[nodiscard]] bool is_done() const;
  // Whether a signal killed the command, or has reached this process since the command ended.
  [[nodiscard]] bool is_interrupted() const {
    return is_interrupted_ || (command_.exited() && command_.exited()->signal != 0);
  }
  [[nodiscard]] bool has_started() const { return !command_.has_failed_to_start(); }
  // Restores the terminal's modes.
  protocol::Outcome finish(protocol::Usage& usage);

 private:
  void wire(message::Spawn& request, int fd, std::vector<Fd>& passed);
  void connect_terminal(message::Spawn& request);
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
};

}  // namespace cordon::supervisor
