#include "serve/pool.h"

#include <algorithm>

#include "base/text.h"
#include "serve/instance_record.h"

namespace cordon::serve {
namespace {

// A start reads the host's facts and fetches secrets, so a prepared sandbox is not kept for long.
// A kind is kept for as long after its last create.
constexpr std::chrono::minutes kShelfLife(10);
constexpr std::chrono::minutes kPoolRetry(1);
constexpr std::chrono::milliseconds kRefillDelay(20);
constexpr size_t kMaxKinds = 16;

}  // namespace

Pool::Pool(const client::ForkServer& fork_server, size_t size, workspace::Notify notify)
    : fork_server_(fork_server), size_(size), notify_(std::move(notify)) {}

Pool::Shelf& Pool::shelf_for(const Kind& kind) {
  const std::string key = kind.digest + encoded(kind.request);
  if (!shelves_.contains(key) && shelves_.size() >= kMaxKinds) {
    shelves_.erase(std::ranges::min_element(
        shelves_, {}, [](const auto& each) { return each.second.wanted_until; }));
  }
  Shelf& shelf = shelves_.try_emplace(key, kind).first->second;
  shelf.wanted_until = std::max(shelf.wanted_until, Clock::now() + kShelfLife);
  if (!refiller_.joinable()) refiller_ = std::thread(&Pool::refill, this);
  changed_.notify_one();
  return shelf;
}

void Pool::keep_ready(const Kind& kind) {
  const std::lock_guard lock(mutex_);
  if (size_ > 0) shelf_for(kind).wanted_until = Clock::time_point::max();
}

std::optional<Pool::Prepared> Pool::next(const Kind& kind) {
  const std::lock_guard lock(mutex_);
  if (size_ == 0 || is_closed_) return std::nullopt;
  Shelf& shelf = shelf_for(kind);
  shelf.taken_at = Clock::now();
  std::deque<Prepared>& ready = shelf.ready;
  if (ready.empty()) return std::nullopt;
  Prepared prepared = std::move(ready.front());
  ready.pop_front();
  return prepared;
}

Pool::Prepared Pool::prepare(const Kind& kind) const {
  Prepared prepared{random_hex(32)};
  fork_request::Start request = kind.request;
  request.name = id_for_token(prepared.token, false);
  request.is_pooled = true;
  prepared.started = fork_server_.ask(request);
  prepared.live = fork_server_.reach(prepared.started.run);
  if (!prepared.live) fail("it ended at once");
  prepared.live->tie();
  return prepared;
}

void Pool::drop_stale() {
  const Clock::time_point now = Clock::now();
  std::erase_if(shelves_, [&](const auto& each) { return each.second.wanted_until < now; });
  for (auto& [key, shelf] : shelves_) {
    while (!shelf.ready.empty() && shelf.ready.front().since + kShelfLife < now)
      shelf.ready.pop_front();
  }
}

// While enough are left, a start does not compete with the first command of the one just taken.
Clock::time_point Pool::refill_time(const Shelf& shelf) const {
  if (shelf.ready.size() >= size_) return Clock::now() + kPoolRetry;
  const bool can_wait = 2 * shelf.ready.size() > size_;
  return std::max(shelf.retry_at, can_wait ? shelf.taken_at + kRefillDelay : Clock::time_point());
}

// One start at a time, so that the pool leaves the other processors to the sandboxes in use.
void Pool::refill() {
  for (std::unique_lock lock(mutex_); !is_closed_;) {
    drop_stale();
    const Clock::time_point now = Clock::now();
    const auto emptiest = std::ranges::min_element(shelves_, {}, [&](const auto& each) {
      return std::pair(std::max(refill_time(each.second), now), each.second.ready.size());
    });
    const Clock::time_point due =
        emptiest == shelves_.end() ? now + kPoolRetry : refill_time(emptiest->second);
    if (due > now) {
      changed_.wait_until(lock, due);
      continue;
    }
    const std::string key = emptiest->first;
    const Kind kind = emptiest->second.kind;
    lock.unlock();
    std::optional<Prepared> prepared;
    try {
      prepared = prepare(kind);
    } catch (const std::exception& error) {
      notify_(fmt::format("warning: cannot prepare a sandbox for the pool: {}", error.what()));
    }
    lock.lock();
    const auto shelf = shelves_.find(key);
    if (shelf == shelves_.end()) continue;
    if (prepared) {
      shelf->second.ready.push_back(std::move(*prepared));
    } else {
      shelf->second.retry_at = Clock::now() + kPoolRetry;
    }
  }
}

void Pool::close() {
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  changed_.notify_one();
  lock.unlock();
  if (refiller_.joinable()) refiller_.join();
  try {
    for (const auto& [key, shelf] : shelves_) {
      for (const Prepared& each : shelf.ready) each.live->stop({});
    }
    for (const auto& [key, shelf] : shelves_) {
      for (const Prepared& each : shelf.ready) each.live->await_end();
    }
  } catch (const std::exception& error) {
    notify_(fmt::format("warning: {}", error.what()));
  }
  shelves_.clear();
}

}  // namespace cordon::serve
