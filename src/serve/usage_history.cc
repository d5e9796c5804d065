#include "serve/usage_history.h"

#include <algorithm>

#include "sys/debug_log.h"

namespace cordon::serve {

UsageHistory::Sample UsageHistory::sample_of(const reply::Usage& report, int64_t time) const {
  // The kernel reports CPU time in ticks, so an average over less would be mostly noise.
  constexpr int64_t kMinSpan = 1'000'000'000;
  Sample before{.time = report.started};
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(samples_.rbegin(), samples_.rend(),
                                  [&](const Sample& each) { return each.time <= time - kMinSpan; });
  // CPU time counts from zero at each start.
  if (found != samples_.rend() && found->time > report.started) before = *found;
  const uint64_t total = report.measured.cpu_microseconds;
  const uint64_t used = total - std::min(total, before.usage.cpu_microseconds);
  const int64_t span = std::max<int64_t>(time - before.time, 1);
  return {time, 1000 * static_cast<double>(used) / static_cast<double>(span), report.measured};
}

void UsageHistory::add(const Sample& sample) {
  const std::lock_guard lock(mutex_);
  if (samples_.size() == kMaxSamples) samples_.pop_front();
  samples_.push_back(sample);
}

std::vector<UsageHistory::Sample> UsageHistory::samples() const {
  const std::lock_guard lock(mutex_);
  return {samples_.begin(), samples_.end()};
}

std::optional<reply::Usage> current_usage(const client::ForkServer& fork_server,
                                          const InstanceRecord& record) {
  if (!record.has_processes()) return std::nullopt;
  try {
    if (const auto live = fork_server.reach(record.started.run, {std::chrono::seconds(2)}))
      return live->usage();
  } catch (const Error& error) {
    debug("cannot measure {}: {}", record.id, error.what());
  }
  return std::nullopt;
}

}  // namespace cordon::serve
