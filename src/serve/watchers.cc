#include "serve/watchers.h"

#include "base/text.h"
#include "serve/exchange.h"

namespace cordon::serve {
namespace {

constexpr size_t kMaxWatchersPerSandbox = 32;

[[noreturn]] void refuse_unknown_watcher(const std::string& id) {
  refuse(404, "the watcher {} was not found", id);
}

}  // namespace

Watcher::Watcher(std::unique_ptr<client::LiveSandbox> live, std::string path,
                 std::vector<std::string> argv, const client::Tick& tick)
    : path_(std::move(path)),
      tick_(&tick),
      job_(std::move(live), std::move(argv), [this] { (*tick_)(); }) {
  job_.take<protocol::FileEvent>();
}

void Watcher::poll(const std::function<bool(const protocol::FileEvent& event)>& take,
                   const client::Tick& tick) {
  std::unique_lock lock(mutex_, std::defer_lock);
  while (!lock.try_lock_for(std::chrono::milliseconds(100))) tick();
  tick_ = &tick;
  ++unanswered_;
  job_.ask_for_ready();
  while (unanswered_ > 0) {
    const std::optional<protocol::FileEvent> event = job_.next<protocol::FileEvent>();
    if (!event) return;
    if (event->kind == protocol::FileEvent::Kind::ready) {
      --unanswered_;
    } else if (!take(*event)) {
      return;
    }
  }
}

std::string Watchers::add(std::shared_ptr<Watcher> watcher) {
  const std::lock_guard lock(mutex_);
  if (watchers_.size() == kMaxWatchersPerSandbox)
    std::erase_if(watchers_, [](const auto& each) { return each.second->has_ended(); });
  if (watchers_.size() == kMaxWatchersPerSandbox)
    refuse(429, "a sandbox may have {} watchers; stop one first", kMaxWatchersPerSandbox);
  return watchers_.emplace("w" + random_hex(10), std::move(watcher)).first->first;
}

std::shared_ptr<Watcher> Watchers::find(const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto found = watchers_.find(id);
  if (found == watchers_.end()) refuse_unknown_watcher(id);
  return found->second;
}

void Watchers::remove(const std::string& id) {
  const std::lock_guard lock(mutex_);
  if (watchers_.erase(id) == 0) refuse_unknown_watcher(id);
}

}  // namespace cordon::serve
