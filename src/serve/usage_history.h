// What one sandbox has used over the last hour. It is kept only in the server's memory.
#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "serve/instance_record.h"

namespace cordon::serve {

class UsageHistory {
 public:
  static constexpr std::chrono::seconds kInterval{5};
  static constexpr size_t kMaxSamples = std::chrono::hours(1) / kInterval;

  struct Sample {
    int64_t time = 0;
    double cores = 0;  // the average CPU use since an earlier sample, or since the start
    message::Measured usage;
  };

  // Returns the sample for what the sandbox has reported at `time`, without keeping it.
  [[nodiscard]] Sample sample_of(const reply::Usage& report, int64_t time) const;
  void add(const Sample& sample);
  // Oldest first.
  [[nodiscard]] std::vector<Sample> samples() const;

 private:
  mutable std::mutex mutex_;
  std::deque<Sample> samples_;
};

// Returns nothing unless the sandbox has processes and answers soon, so that it cannot stall
// the measurement of the others.
std::optional<reply::Usage> current_usage(const client::ForkServer& fork_server,
                                          const InstanceRecord& record);

}  // namespace cordon::serve
