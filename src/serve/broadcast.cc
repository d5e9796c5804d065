#include "serve/broadcast.h"

#include <algorithm>
#include <thread>

#include "serve/exchange.h"
#include "sys/debug_log.h"

namespace cordon::serve {
namespace {

constexpr std::chrono::milliseconds kTick(100);
constexpr size_t kMaxUnread = 128 << 10;
constexpr size_t kMaxCommandsPerSandbox = 256;
constexpr size_t kMaxRunning = 4096;

std::atomic<size_t>& running_count() {
  static std::atomic<size_t> count;
  return count;
}

}  // namespace

bool Broadcast::has_ended() {
  const std::lock_guard lock(mutex_);
  return has_ended_;
}

std::shared_ptr<Broadcast::Listener> Broadcast::listen() {
  auto listener = std::make_shared<Listener>();
  const std::lock_guard lock(mutex_);
  std::erase_if(listeners_, [](const auto& each) { return each.expired(); });
  listeners_.push_back(listener);
  return listener;
}

std::optional<client::Job::Output> Broadcast::read(Listener& listener, const client::Tick& tick) {
  for (;; tick()) {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, kTick, [&] { return has_ended_ || !listener.unread.empty(); }))
      continue;
    if (listener.unread.empty()) return std::nullopt;
    client::Job::Output output = std::move(listener.unread.front());
    listener.unread.pop_front();
    listener.bytes -= output.bytes.size() + sizeof output;
    changed_.notify_all();
    return output;
  }
}

void Broadcast::pump(std::optional<Clock::time_point> deadline) {
  const client::Tick tick = [&] {
    if (!deadline || Clock::now() < *deadline) return;
    deadline.reset();
    has_timed_out_ = true;
    job_.signal(SIGKILL);
  };
  const auto has_room = [](const std::weak_ptr<Listener>& each) {
    const std::shared_ptr<Listener> listener = each.lock();
    return !listener || listener->bytes < kMaxUnread;
  };
  try {
    while (const std::optional<client::Job::Output> output = job_.read(tick)) {
      std::unique_lock lock(mutex_);
      do {
        tick();
      } while (!changed_.wait_for(lock, kTick,
                                  [&] { return std::ranges::all_of(listeners_, has_room); }));
      for (const std::weak_ptr<Listener>& each : listeners_) {
        const std::shared_ptr<Listener> listener = each.lock();
        if (!listener) continue;
        listener->unread.push_back(*output);
        listener->bytes += output->bytes.size() + sizeof *output;
      }
      changed_.notify_all();
    }
  } catch (const std::exception& error) {
    // The job's outcome says that it did not end, and destroying the job kills the command.
    debug("lost a command: {}", error.what());
  }
  const std::lock_guard lock(mutex_);
  has_ended_ = true;
  changed_.notify_all();
}

void Broadcasts::check_room() {
  if (list().size() >= kMaxCommandsPerSandbox)
    refuse(429, "a sandbox may run {} commands at once", kMaxCommandsPerSandbox);
  if (count() >= kMaxRunning) refuse(429, "{} commands run, which is the limit", kMaxRunning);
}

size_t Broadcasts::count() { return running_count(); }

void Broadcasts::add(const std::shared_ptr<Broadcast>& command,
                     std::optional<Clock::time_point> deadline) {
  const std::lock_guard lock(mutex_);
  std::erase_if(running_, [](const auto& each) { return each.expired(); });
  running_.push_back(command);
  // The command counts from now, and not from when its thread first runs.
  ++running_count();
  const std::shared_ptr<void> counted(command.get(), [](void* /*command*/) { --running_count(); });
  std::thread([command, deadline, counted] { command->pump(deadline); }).detach();
}

std::vector<std::shared_ptr<Broadcast>> Broadcasts::list() {
  std::vector<std::shared_ptr<Broadcast>> all;
  const std::lock_guard lock(mutex_);
  for (const std::weak_ptr<Broadcast>& each : running_) {
    if (auto command = each.lock(); command && !command->has_ended()) all.push_back(command);
  }
  return all;
}

}  // namespace cordon::serve
