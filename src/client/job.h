// One command in a live sandbox, driven by a program. One thread may read while others write and
// signal. What is not read holds the command up, so memory stays within a stream's window.
#pragma once

#include <condition_variable>
#include <mutex>

#include "client/live.h"

namespace cordon {

// Called some ten times a second during a wait, which it ends by throwing.
using Tick = std::function<void()>;

// What a Tick throws when nobody waits for an answer any more.
class Abandoned : public std::exception {};

// The code of an Error that says that the sandbox is not running any more.
inline constexpr int kSandboxGone = EPIPE;

// By a command rule, or by the user.
class CommandRefused : public Error {
 public:
  using Error::Error;
};

// The command is killed when this goes.
class Job {
 public:
  struct Request {
    std::vector<std::string> command;
    std::string folder;
    std::vector<std::string> variables;
    std::optional<std::string> line;  // for the command rules
    bool has_input = false;
    std::optional<WindowSize> terminal;
  };
  struct Output {
    Port port = Port::output;
    std::string bytes;
  };

  // Returns once it runs.
  Job(std::unique_ptr<LiveSandbox> live, const Request& request, const Tick& tick);

  [[nodiscard]] uint32_t pid() const { return pid_; }
  [[nodiscard]] bool is_running();
  // Nothing once it has ended, and all is read.
  std::optional<Output> read(const Tick& tick);
  // To its input or its keyboard. Returns false if it takes no more.
  bool write(std::string_view bytes, const Tick& tick);
  void close_input();
  // For its process group.
  void signal(int number);
  void resize(WindowSize size);

  // These are whole once `read` has given nothing.
  [[nodiscard]] Outcome outcome();
  [[nodiscard]] Incidents incidents();

 private:
  using Lock = std::unique_lock<std::mutex>;

  void vet(Lock& lock, const std::string& line, const Tick& tick);
  void wait(Lock& lock, const std::function<bool()>& is_ready, const Tick& tick);
  void receive();
  void handle(const Message& message);
  void send(const Message& message);
  [[nodiscard]] bool is_over() const;
  [[nodiscard]] StreamId stream(Port port) const { return stream_id(id_, port); }

  std::unique_ptr<LiveSandbox> live_;
  CommandId id_;
  std::string program_;
  Port input_;
  std::mutex mutex_;
  std::condition_variable news_;
  bool is_polled_ = false;
  uint32_t pid_ = 0;
  bool has_started_ = false;
  std::optional<std::string> answer_;  // to the vetting
  std::optional<Error> failure_;
  std::deque<Output> unread_;
  std::map<StreamId, size_t> owed_;  // for each open output, the bytes that await their credit
  std::optional<size_t> credit_;     // while the input is open
  std::optional<Outcome> outcome_;
  std::optional<Outcome> ending_;
  Incidents incidents_;
};

}  // namespace cordon
