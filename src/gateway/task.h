// Coroutines on the gateway's one thread.
#pragma once

// Asio 1.81 uses std::exchange without including it.
#include <utility>
// That has to come first.
#include <boost/asio/awaitable.hpp>
#include <chrono>
#include <functional>
#include <memory>

#include "sys/fd.h"
#include "sys/poller.h"

namespace cordon {

template <typename Result = void>
using Task = boost::asio::awaitable<Result>;

inline constexpr Clock::time_point kNever = Clock::time_point::max();

// Makes the event loop's descriptors. The loop then runs until the process exits.
void prepare_loop();
void run_loop();

// Runs `task` beside the caller. `on_end` gets what it threw, if anything.
void spawn(Task<> task, std::function<void(std::exception_ptr)> on_end);

// Runs both. If one throws, `stop` must make the other end; the first failure is then thrown.
Task<> run_both(Task<> one, Task<> other, std::function<void()> stop);

// Lets other tasks have a turn.
Task<> yield();

// Wakes the tasks that wait on it. They may wake early, and so check what they wait for.
class Bell {
 public:
  Bell();
  ~Bell();
  Task<> wait(Clock::time_point deadline = kNever);
  void ring();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// A descriptor that tasks can wait on, with the same early wakings.
class Waitable {
 public:
  enum class For { reading, writing };

  Waitable() : Waitable(Fd()) {}
  explicit Waitable(Fd fd);
  void reset(Fd fd = {});

  [[nodiscard]] FdRef fd() const;
  explicit operator bool() const { return fd().get() >= 0; }

  // Throws once the deadline has passed, or if the descriptor is closed.
  Task<> wait(For event, Clock::time_point deadline = kNever);
  // Until there is something to read on this one or the other.
  Task<> wait_with(Waitable& other);
  void wake();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace cordon
