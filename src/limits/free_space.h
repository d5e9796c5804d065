// Tells when a run is about to fill a file system that it writes to.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "plan/plan.h"
#include "sys/poller.h"

namespace cordon {

class FreeSpace {
 public:
  explicit FreeSpace(const Plan& plan);

  // How long even a fast writer takes to reach a reserve.
  [[nodiscard]] Clock::duration time_to_next_look() const;

  // Looks again, and says whether a file system is down to its reserve.
  bool is_low();

  // After `is_low`: why the run must stop. Nothing if other programs have used the room up.
  // `written_since` gives the room of the sandbox's files that have changed since a time.
  std::optional<std::string> judge(const std::function<uint64_t(int64_t time)>& written_since);

 private:
  // The bytes of one file system, or its inodes at the room that an empty file counts for.
  struct Gauge {
    std::string path;
    bool counts_inodes = false;
    uint64_t free = 0;
    uint64_t reserve = 0;
    // When it last had room to spare, and how much.
    int64_t mark_time = 0;
    uint64_t mark_free = 0;

    void read();
  };

  std::vector<Gauge> gauges_;
};

}  // namespace cordon
