// Detects when a run is about to fill a file system that it writes to.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "plan/plan.h"
#include "sys/poller.h"

namespace cordon::limits {

class FreeSpace {
 public:
  explicit FreeSpace(const plan::Plan& plan);

  // How long even a fast writer would take to reach a reserve, bounded to between 10 ms and 1 s.
  [[nodiscard]] Clock::duration time_to_next_check() const;

  // Measures again, and returns whether a file system's free space is below its reserve.
  bool is_low();

  // Call after `is_low`. Returns why the run must stop, or nullopt if other programs used the
  // space. `written_since` returns the disk usage of the sandbox's files that have changed since a
  // time.
  std::optional<std::string> reason_to_stop(
      const std::function<uint64_t(int64_t time)>& written_since);

 private:
  // Tracks one file system's free bytes, or its free inodes at kMinFileUsage bytes each.
  struct Gauge {
    std::string path;
    bool counts_inodes = false;
    uint64_t free = 0;
    uint64_t reserve = 0;
    // The last time that it had space to spare, and how much was free then.
    int64_t mark_time = 0;
    uint64_t mark_free = 0;

    void read();
  };

  std::vector<Gauge> gauges_;
};

}  // namespace cordon::limits
