// Coroutines on the gateway's one thread.
#pragma once

// Asio 1.81 uses std::exchange without including it.
#include <utility>
// This comment keeps the include above from being sorted after Asio's.
#include <boost/asio/awaitable.hpp>
#include <chrono>
#include <functional>
#include <memory>

#include "sys/fd.h"
#include "sys/poller.h"

namespace cordon::gateway {

template <typename Result = void>
using Task = boost::asio::awaitable<Result>;

inline constexpr Clock::time_point kNever = Clock::time_point::max();

// `prepare_loop` creates the event loop's descriptors. `run_loop` runs until the process exits.
void prepare_loop();
void run_loop();

// Runs `task` concurrently with the caller. `on_end` gets its exception, if any.
void spawn(Task<> task, std::function<void(std::exception_ptr)> on_end);

// Runs both tasks concurrently. If one throws, `stop` must make the other end, and the first
// exception is then rethrown.
Task<> run_both(Task<> one, Task<> other, std::function<void()> stop);

// Lets other tasks have a turn.
Task<> yield();

// A condition variable for coroutines. Waiters may wake spuriously, and must recheck their
// condition.
class Notifier {
 public:
  Notifier();
  ~Notifier();
  Task<> wait(Clock::time_point deadline = kNever);
  void notify_all();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// A descriptor that tasks can wait on. Waiters may wake spuriously.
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
  // Waits until this descriptor or `other` is readable.
  Task<> wait_with(Waitable& other);
  void wake();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace cordon::gateway
