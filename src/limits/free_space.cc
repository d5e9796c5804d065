#include "limits/free_space.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <set>

#include "base/path.h"
#include "base/wall_clock.h"
#include "limits/meter.h"
#include "policy/units.h"

namespace cordon::limits {
namespace {

using namespace std::chrono_literals;

// The reserve is a twentieth of the file system, capped at these sizes.
constexpr uint64_t kMaxReserve = 1 << 30;
constexpr uint64_t kMaxInodeReserve = 32768 * kMinFileUsage;
// A smaller reserve than this is not worth polling faster for.
constexpr uint64_t kMinReserve = 16 * kMinFileUsage;

constexpr double kFastestBytesEachSecond = 8e9;
constexpr double kFastestInodesEachSecond = 5e5;

}  // namespace

// A run that starts on a disk that is nearly full may use half of what is left.
void FreeSpace::Gauge::read() {
  struct statvfs status {};
  if (statvfs(path.c_str(), &status) < 0) status = {};
  const uint64_t unit = counts_inodes ? kMinFileUsage : status.f_frsize;
  const uint64_t size = unit * (counts_inodes ? status.f_files : status.f_blocks);
  free = unit * (counts_inodes ? status.f_favail : status.f_bavail);
  const uint64_t full_reserve = std::min(size / 20, counts_inodes ? kMaxInodeReserve : kMaxReserve);
  reserve = std::min(std::max(reserve, free / 2), full_reserve);
  if (free < 2 * reserve && mark_time != 0) return;
  mark_time = wall_clock_now();
  mark_free = free;
}

FreeSpace::FreeSpace(const plan::Plan& plan) {
  std::set<dev_t> seen;
  for (std::string& store : stores_of(plan)) {
    if (is_within(store, plan.state_directory)) store = plan.state_directory;
    const std::optional<Stat> status = try_stat(kCurrentDirectory, store);
    if (!status || !seen.insert(status->st_dev).second) continue;
    for (const bool counts_inodes : {false, true})
      gauges_.emplace_back(Gauge{store, counts_inodes}).read();
  }
}

Clock::duration FreeSpace::time_to_next_check() const {
  std::chrono::duration<double> soonest = 1s;
  for (const Gauge& gauge : gauges_) {
    if (gauge.reserve < kMinReserve) continue;
    const double rate =
        gauge.counts_inodes ? kFastestInodesEachSecond * kMinFileUsage : kFastestBytesEachSecond;
    const uint64_t room = gauge.free - std::min(gauge.free, gauge.reserve);
    soonest = std::min(soonest, std::chrono::duration<double>(static_cast<double>(room) / rate));
  }
  return std::max<Clock::duration>(std::chrono::duration_cast<Clock::duration>(soonest), 10ms);
}

bool FreeSpace::is_low() {
  for (Gauge& gauge : gauges_) gauge.read();
  return std::ranges::any_of(gauges_,
                             [](const Gauge& gauge) { return gauge.free < gauge.reserve; });
}

// Several sandboxes may fill a disk together, so writing a sixteenth of the lost space is enough to
// be stopped.
std::optional<std::string> FreeSpace::reason_to_stop(
    const std::function<uint64_t(int64_t)>& written_since) {
  constexpr uint64_t kShare = 16;
  for (Gauge& gauge : gauges_) {
    if (gauge.free >= gauge.reserve) continue;
    if (kShare * written_since(gauge.mark_time - kFileClockLag) >= gauge.mark_free - gauge.free) {
      const std::string left = gauge.counts_inodes
                                   ? fmt::format("{} inodes", gauge.free / kMinFileUsage)
                                   : policy::format_size(gauge.free);
      return fmt::format(
          "stopped: the command was filling the disk that holds {}, which has {} left; make room "
          "there. If what it wrote is staged, `cordon discard -- PATH` drops that",
          gauge.path, left);
    }
    gauge = {gauge.path, gauge.counts_inodes};
    gauge.read();
  }
  return std::nullopt;
}

}  // namespace cordon::limits
