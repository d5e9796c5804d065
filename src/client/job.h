// One command in a live sandbox, driven by a program. One thread may read while others write and
// signal. Unread output blocks the command, so memory use stays within a stream's flow-control
// window.
#pragma once

#include <condition_variable>
#include <mutex>

#include "client/live.h"
#include "protocol/command_client.h"

namespace cordon::client {

// Called about ten times a second during a wait. It cancels the wait by throwing.
using Tick = std::function<void()>;

// What a Tick throws when nobody waits for an answer any more.
class Abandoned : public std::exception {};

// The Error code that means that the sandbox is no longer running.
inline constexpr int kSandboxGone = EPIPE;

// Thrown when a command rule or the user refuses a command.
class CommandRefused : public Error {
 public:
  using Error::Error;
};

// Thrown when the sandbox cannot start a command, such as for its user, directory or program.
class StartRefused : public Error {
 public:
  using Error::Error;
};

// Destroying a Job kills its command.
class Job {
 public:
  struct Request {
    std::vector<std::string> command;
    std::string directory;
    std::vector<std::string> variables;
    std::optional<std::string> line;  // shell text to check against the command rules
    bool has_input = false;
    std::optional<WindowSize> terminal;
    bool attaches = false;  // joins the shared terminal, and starts nothing
    std::string user;       // as in ExecRequest
  };
  struct Output {
    protocol::Port port = protocol::Port::output;
    std::string bytes;
  };

  // Returns once the command has started.
  Job(std::unique_ptr<LiveSandbox> live, const Request& request, const Tick& tick);

  [[nodiscard]] uint32_t pid() const { return command_.pid().value(); }
  [[nodiscard]] bool is_running();
  // Returns nullopt once the command has ended and all of its output has been read.
  std::optional<Output> read(const Tick& tick);
  // Writes to the command's standard input or terminal. Returns false if that takes no more input.
  bool write(std::string_view bytes, const Tick& tick);
  void close_input();
  // Signals the command's process group.
  void signal(int number);
  void resize(WindowSize size);
  // Closes the command's streams and terminal, and lets it outlive this object.
  void hang_up(const Tick& tick);

  // For an event loop, which calls `is_running` to take in what has come on the socket.
  [[nodiscard]] FdRef socket() const { return live_->socket(); }
  // Whether `read` would return at once.
  [[nodiscard]] bool can_read();
  // Whether the command has closed that output. Some of it may be unread.
  [[nodiscard]] bool has_closed(protocol::Port port);
  // How much `write` takes without waiting for the command.
  [[nodiscard]] size_t input_room();

  // These three are final once `read` has returned nullopt. The first throws kSandboxGone if the
  // sandbox's end has cut the command or its output short, so that the status means nothing.
  void check_sandbox_lives();
  [[nodiscard]] protocol::Outcome outcome();
  [[nodiscard]] supervisor::Incidents incidents();

 private:
  using Lock = std::unique_lock<std::mutex>;

  void check_command(Lock& lock, const std::string& line, const Tick& tick);
  void wait(Lock& lock, const std::function<bool()>& is_ready, const Tick& tick);
  void receive();
  void check_not_cut_short() const;
  void handle(const message::Data& data);
  void handle(const message::Credit& credit);
  void handle(const message::End& end) { uncredited_.erase(end.stream); }
  void handle(const message::Refuse& /*refusal*/) { credit_.reset(); }
  void send(const auto& message) {
    live_->channel_.send(message);
    live_->channel_.flush();
  }
  [[nodiscard]] bool is_over() const { return command_.has_ended() && uncredited_.empty(); }

  std::unique_ptr<LiveSandbox> live_;
  protocol::CommandClient command_;
  protocol::Port input_;
  std::mutex mutex_;
  std::condition_variable polled_;
  bool is_polled_ = false;
  std::optional<std::string> answer_;  // the result of the command check; empty if allowed
  std::deque<Output> unread_;
  std::map<protocol::StreamId, size_t>
      uncredited_;                // for each open output, the bytes not yet credited back
  std::optional<size_t> credit_;  // input bytes that may be sent; unset once input is closed
  supervisor::Incidents incidents_;
};

}  // namespace cordon::client
