// Commands that outlive the request that started them. Each has a thread that copies its output to
// the current listeners. A slow listener blocks only that command.
#pragma once

#include <atomic>
#include <list>

#include "base/json.h"
#include "client/job.h"

namespace cordon::serve {

class Broadcast {
 public:
  struct Listener {
    std::deque<client::Job::Output> unread;
    size_t bytes = 0;
  };

  Broadcast(std::unique_ptr<client::LiveSandbox> live, const client::Job::Request& request,
            Json description, const client::Tick& tick)
      : job_(std::move(live), request, tick),
        description_(std::move(description)),
        has_terminal_(request.terminal.has_value()) {}

  client::Job& job() { return job_; }
  [[nodiscard]] const Json& description() const { return description_; }
  [[nodiscard]] bool has_terminal() const { return has_terminal_; }

  [[nodiscard]] bool has_ended();
  [[nodiscard]] bool has_timed_out() const { return has_timed_out_; }
  // The listener is subscribed for as long as the returned pointer is held.
  std::shared_ptr<Listener> listen();
  // Returns nullopt once the command has ended and all of its output has been read.
  std::optional<client::Job::Output> read(Listener& listener, const client::Tick& tick);
  // Distributes output until the command ends. Kills the command at `deadline`.
  void pump(std::optional<Clock::time_point> deadline);

 private:
  client::Job job_;
  Json description_;
  bool has_terminal_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<std::weak_ptr<Listener>> listeners_;
  bool has_ended_ = false;
  std::atomic<bool> has_timed_out_ = false;
};

// The running commands of one sandbox.
class Broadcasts {
 public:
  // Throws 429 if the sandbox or the server has too many.
  void check_room();
  static size_t count();

  // Starts the command's thread. The command is listed until it ends.
  void add(const std::shared_ptr<Broadcast>& command, std::optional<Clock::time_point> deadline);
  std::vector<std::shared_ptr<Broadcast>> list();

 private:
  std::mutex mutex_;
  std::list<std::weak_ptr<Broadcast>> running_;
};

}  // namespace cordon::serve
