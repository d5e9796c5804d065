#include "gateway/task.h"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <set>

#include "base/error.h"

namespace cordon::gateway {
namespace {

namespace asio = boost::asio;
using Code = boost::system::error_code;
using Descriptor = asio::posix::stream_descriptor;

asio::io_context& loop() {
  static asio::io_context context(BOOST_ASIO_CONCURRENCY_HINT_UNSAFE);
  return context;
}

// A handler that wakes whoever waits on the descriptor, if that still exists.
template <typename State>
auto waking(const std::shared_ptr<State>& state) {
  return [weak = std::weak_ptr(state)](const Code& error) {
    Code ignored;
    if (const auto alive = weak.lock(); alive && !error) alive->descriptor.cancel(ignored);
  };
}

}  // namespace

void prepare_loop() {
  const asio::steady_timer timer(loop());
  const Descriptor descriptor(loop());
}

void run_loop() { loop().run(); }

void spawn(Task<> task, std::function<void(std::exception_ptr)> on_end) {
  asio::co_spawn(loop(), std::move(task), std::move(on_end));
}

Task<> run_both(Task<> one, Task<> other, std::function<void()> stop) {
  Notifier bell;
  int running = 2;
  std::exception_ptr failure;
  const auto on_end = [&](const std::exception_ptr& thrown) {
    if (thrown && !failure) {
      failure = thrown;
      stop();
    }
    if (--running == 0) bell.notify_all();
  };
  spawn(std::move(one), on_end);
  spawn(std::move(other), on_end);
  while (running > 0) co_await bell.wait();
  if (failure) std::rethrow_exception(failure);
}

Task<> yield() { co_await asio::post(loop(), asio::use_awaitable); }

struct Notifier::State {
  std::set<asio::steady_timer*> waiting;
};

Notifier::Notifier() : state_(std::make_shared<State>()) {}
Notifier::~Notifier() = default;

Task<> Notifier::wait(Clock::time_point deadline) {
  const std::shared_ptr<State> state = state_;
  asio::steady_timer timer(loop(), deadline);
  state->waiting.insert(&timer);
  Code ignored;
  co_await timer.async_wait(asio::redirect_error(asio::use_awaitable, ignored));
  state->waiting.erase(&timer);
}

void Notifier::notify_all() {
  for (asio::steady_timer* timer : state_->waiting) timer->cancel();
}

struct Waitable::State {
  Descriptor descriptor{loop()};
};

Waitable::Waitable(Fd fd) : state_(std::make_shared<State>()) { reset(std::move(fd)); }

void Waitable::reset(Fd fd) {
  Code ignored;
  state_->descriptor.close(ignored);  // NOLINT(bugprone-unused-return-value)
  if (!fd) return;
  state_->descriptor.assign(fd.get());
  fd.release();
}

FdRef Waitable::fd() const { return state_->descriptor.native_handle(); }

Task<> Waitable::wait(For event, Clock::time_point deadline) {
  if (!*this) throw Error("the connection was closed", ECANCELED);
  std::optional<asio::steady_timer> timer;
  if (deadline != kNever) {
    if (Clock::now() >= deadline) throw Error("it took too long", ETIMEDOUT);
    timer.emplace(loop(), deadline).async_wait(waking(state_));
  }
  Code ignored;
  const auto kind = event == For::reading ? Descriptor::wait_read : Descriptor::wait_write;
  co_await state_->descriptor.async_wait(kind, asio::redirect_error(asio::use_awaitable, ignored));
}

Task<> Waitable::wait_with(Waitable& other) {
  other.state_->descriptor.async_wait(Descriptor::wait_read, waking(state_));
  co_await wait(For::reading);
  other.wake();
}

void Waitable::wake() {
  Code ignored;
  state_->descriptor.cancel(ignored);  // NOLINT(bugprone-unused-return-value)
}

}  // namespace cordon::gateway
