// The part of Fleet that no request asks for: expiry, samples of usage, and the stop at the end.
#include <algorithm>
#include <thread>

#include "base/text.h"
#include "base/wall_clock.h"
#include "serve/fleet.h"
#include "sys/parallel.h"

namespace cordon::serve {
namespace {

using State = InstanceRecord::State;

}  // namespace

bool Fleet::is_due(const InstanceRecord& record) const {
  if (record.state == State::running)
    return record.expires_at <= wall_clock_now() || !is_live(record);
  const bool is_paused = record.state == State::frozen || record.state == State::stopped;
  if (is_paused && !record.failure.empty() && record.at_timeout == State::gone &&
      record.expires_at <= wall_clock_now())
    return true;
  return is_paused && policy_deadline(record) <= wall_clock_now();
}

void Fleet::expire(Instance& instance) {
  const Lock lock(instance.transition_mutex_);
  auto record = instance.record();
  try {
    follow_key(instance);
    note_failure(instance);
    record = instance.record();
    if (!is_due(*record)) return;
    // A sandbox that was to pause at its timeout keeps its files even if it has died.
    const bool lasts =
        record->at_timeout != State::gone && policy_deadline(*record) > wall_clock_now();
    const State paused = is_live(*record) ? record->at_timeout : State::stopped;
    const bool is_late = std::min(record->expires_at, policy_deadline(*record)) <= wall_clock_now();
    change_state(instance, lasts ? paused : State::gone, is_late ? "timeout" : "stopped");
  } catch (const Error& error) {
    notify_(fmt::format("warning: cannot end {}: {}", record->id, error.what()));
    std::this_thread::sleep_for(std::chrono::seconds(5));
  }
}

std::optional<UsageHistory::Sample> Fleet::measure(Instance& instance) const {
  const auto record = instance.record();
  if (record->state != State::running) return std::nullopt;
  const std::optional<reply::Usage> report = current_usage(fork_server_, *record);
  if (!report) return std::nullopt;
  return instance.history().sample_of(*report, wall_clock_now());
}

void Fleet::sample_if_due() {
  if (Clock::now() < next_sampling_ ||
      (sampling_.valid() &&
       sampling_.wait_for(std::chrono::seconds(0)) != std::future_status::ready))
    return;
  next_sampling_ = Clock::now() + UsageHistory::kInterval;
  sampling_ = std::async(std::launch::async, [this] {
    for (const std::shared_ptr<Instance>& instance : of_all_keys()) {
      if (const auto sample = measure(*instance)) instance->history().add(*sample);
    }
  });
}

void Fleet::sweep() {
  sample_if_due();
  ended_.sweep();
  std::erase_if(expiring_, [](const auto& entry) {
    return entry.second.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  for (const std::shared_ptr<Instance>& instance : of_all_keys()) {
    const auto record = instance->record();
    if (expiring_.contains(record->id) || !(is_due(*record) || is_behind_key(*record))) continue;
    expiring_[record->id] = std::async(std::launch::async, [this, instance] { expire(*instance); });
  }
}

void Fleet::stop_all() {
  constexpr size_t kMaxThreads = 32;  // most of the time goes to waiting
  const Instances all = of_all_keys();
  std::atomic<size_t> next = 0;
  run_in_parallel(std::clamp<size_t>(all.size(), 1, kMaxThreads), [&](size_t /*thread*/) {
    for (size_t index = next++; index < all.size(); index = next++) {
      const std::shared_ptr<Instance>& instance = all[index];
      const Lock lock(instance->transition_mutex_);
      try {
        if (instance->record()->has_processes()) change_state(*instance, State::stopped);
      } catch (const std::exception& error) {
        notify_(fmt::format("warning: cannot pause {}: {}", instance->record()->id, error.what()));
      }
    }
  });
}

}  // namespace cordon::serve
