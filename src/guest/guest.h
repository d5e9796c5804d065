// The guest's event loop: it starts commands, relays their streams and reaps every process.
#pragma once

#include <unistd.h>

#include <list>
#include <map>

#include "guest/attributes.h"
#include "guest/capture.h"
#include "guest/exit_grace.h"
#include "guest/git_calls.h"
#include "guest/hook_calls.h"
#include "guest/host_events.h"
#include "guest/launch.h"
#include "protocol/bridge.h"
#include "protocol/channel.h"
#include "protocol/streams.h"
#include "sys/memory.h"
#include "sys/signals.h"

namespace cordon::guest {

// What the guest must enforce or emulate itself, because the backend's mounts, cgroups or kernel do
// not.
struct GuestOptions {
  std::optional<WritablePaths> writable;
  uint64_t max_processes = 0;      // 0 means no limit
  bool announces_resizes = false;  // gVisor sends no SIGWINCH
  bool pauses_for_renames = true;  // see renames.h
  Fd relay;                        // to the remote agent; EOF ends the sandbox
  confine::SynTap tap;
  std::vector<std::string> variables;  // added to each command that lacks them
};

class Guest {
 public:
  // `listener` may be empty.
  Guest(Fd socket, Fd listener, GuestOptions options);

  // Returns when the supervisor disconnects, or when the sandbox has been shut down and every
  // process has exited.
  void serve();

 private:
  struct Command {
    Launched launched;
    Pty terminal;
    Fd input;  // the read end of a streamed stdin, to measure how much is unread
    uint64_t input_written = 0;
    bool ends_sandbox = false;
    bool keeps_output = false;
    std::vector<Fd> output_pipes;  // write ends of outputs that bypass the channel

    // These are set once the command has exited, while its leftover processes finish their output.
    std::optional<ExitGrace> grace;
    int status = 0;
    uint64_t late_bytes = 0;
  };

  struct Listener {
    Fd fd;
    bool traces;
  };

  void handle(const protocol::StreamMessage& message);
  void handle(message::Spawn request);
  void handle(const message::Signal& request);
  void handle(const message::Resize& request);
  void handle(const message::Foreground& request);
  void handle(const message::OpenNetwork& request);
  void handle(const message::Bridged& packet);
  void handle(const message::Shutdown& request);
  void handle(const message::Measure& request);
  void handle(const message::Freeze& request);
  void handle(const message::EnableLog& request);
  void handle(const message::Touch& request);
  void handle(const message::OpenGit& request);
  void handle(const message::OpenHooks& request);
  void handle(const message::HookDone& request);
  void serve_until_done();
  void answer_call(Listener& listener, bool is_launching);
  [[nodiscard]] std::optional<int> admit_fork(const SeccompNotification& call) const;
  Launched start(message::Spawn& request, const Command& command, const StandardFds& fds);
  void open_terminal(const message::Spawn& request, Command& command);
  void hang_up(protocol::StreamId refused);
  Fd wire(const message::Spawn& request, Command& command, protocol::Port port);
  void wire_pipes(const message::Spawn& request, StandardFds& fds);
  void shut_down(int number);
  void receive_signals();
  void reap();
  void note_death(pid_t pid, int status);
  void kill_all();
  void report_stops();
  void send_output(protocol::CommandId id, protocol::Port port, Fd source);
  void begin_grace(protocol::CommandId id);
  std::optional<Clock::time_point> finish_expired_graces();
  void finish(protocol::CommandId id, bool killed_with_sandbox);
  void close_input(protocol::CommandId id);
  void close_streams(protocol::CommandId id);

  protocol::Channel channel_;
  protocol::Streams streams_;
  GuestOptions options_;
  pid_t parent_ = getppid();  // the subreaper, or 0 for a parent outside the PID namespace
  SignalQueue signals_;
  std::list<Listener> listeners_;  // one shared by all commands, or one for each
  std::optional<Capture> capture_;
  std::optional<protocol::Bridge> bridge_;
  std::optional<GitCalls> git_calls_;
  std::optional<HookCalls> hook_calls_;
  std::string network_failure_;
  HostEvents host_events_;
  IdleRelease idle_;
  Pipe stops_;
  std::map<protocol::CommandId, Command> commands_;
  bool is_ending_ = false;
  bool should_exit_ = false;
  bool was_signalled_ = false;
};

}  // namespace cordon::guest
