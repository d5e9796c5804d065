// The host's side of the channel: it has the guest run commands, and relays for them.
#pragma once

#include <chrono>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "channel/channel.h"
#include "channel/streams.h"
#include "confine/backend.h"
#include "sandbox/network.h"
#include "sandbox/outcome.h"
#include "sandbox/pipe_relay.h"
#include "sandbox/terminal.h"
#include "sandbox/watchdog.h"
#include "sys/signals.h"

namespace cordon {

// The signals that a supervisor passes on or acts on, except those that the caller ignores.
std::vector<int> supervised_signals();

class Supervisor {
 public:
  Supervisor(const Plan& plan, StartedGuest& guest, Watchdog& watchdog, Network& network,
             SignalQueue& signals);

  // Runs a command out of sight, and returns its output if it succeeds within `patience`.
  std::optional<std::string> ask(std::vector<std::string> arguments, const std::string& folder,
                                 std::string_view input, std::chrono::milliseconds patience);

  // Starts the sandbox's main command on this process's standard descriptors.
  void start(std::vector<std::string> arguments, TerminalChoice choice);
  // Relays for it until it is over.
  Outcome attend(Usage& usage);
  [[nodiscard]] bool has_started() const { return !failed_; }

 private:
  message::Spawn new_command(std::vector<std::string> arguments, const std::string& folder);
  void wire(message::Spawn& request, int fd, std::vector<Fd>& passed);
  void connect_terminal(message::Spawn& request);
  bool wait(std::optional<Clock::time_point> deadline);
  void handle(Message& message);
  void forward_signals();
  void take_keyboard();
  void suspend();
  [[nodiscard]] Outcome outcome() const;

  const Plan& plan_;
  bool passes_descriptors_;
  Watchdog& watchdog_;
  Network& network_;
  SignalQueue& signals_;
  Channel channel_;
  Streams streams_;

  CommandId command_ = 0;
  bool is_main_ = false;
  std::string program_;
  Clock::time_point started_;
  std::optional<message::Exited> exited_;
  std::optional<message::SpawnFailed> failed_;
  std::deque<PipeRelay> relays_;
  std::optional<Clock::time_point> last_call_;
  Interrupt interrupt_;
  int output_error_ = 0;
  std::optional<off_t> input_start_;
  uint64_t input_sent_ = 0;

  std::optional<HostTerminal> terminal_;
  Clock::time_point suspend_key_time_;
  bool keyboard_is_others_ = false;
};

}  // namespace cordon
