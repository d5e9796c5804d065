// Writes one run's entries, and keeps what a workload can cause within a bound.
//
// A repeat is counted, and written later as one entry. Each kind of entry has a budget of its own,
// so a flood of one kind hides no other. Past that budget its details are left out, and past a
// second one it is only counted. Budgets grow back with time and with each command, until the whole
// log has reached its ceiling.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "audit/log.h"
#include "sys/poller.h"

namespace cordon {

class Recorder {
 public:
  static constexpr size_t kDetailedBytes = 8 << 20;
  static constexpr size_t kBriefBytes = 2 << 20;

  static constexpr size_t kCeilingBytes = 256 << 20;

  explicit Recorder(FdRef folder) : log_(folder) {}

  // For what Cordon or the user does. It follows all that has been counted so far.
  void record(LogEntry entry);
  // For what the workload causes.
  void record_repeatable(const std::string& kind, LogEntry entry, uint64_t count = 1);

  // Writes what is waiting and due. Throws if it cannot.
  void commit();
  [[nodiscard]] std::optional<Clock::time_point> due() const { return due_; }
  [[nodiscard]] LogHead head() const { return log_.head(); }

 private:
  struct Repeat {
    std::string kind;
    LogEntry entry;
    uint64_t unwritten = 0;
    Clock::duration pause = std::chrono::seconds(1);
    Clock::time_point due;
  };

  void refill(size_t bytes);
  size_t& spent_on(const std::string& kind);
  void write_counts(bool only_due);
  void write_count(const std::string& key, Repeat& repeat);

  AuditLog log_;
  std::vector<LogEntry> waiting_;
  std::map<std::string, Repeat> repeats_;  // by their JSON
  std::map<std::string, Repeat> floods_;   // likewise, and never forgotten
  std::map<std::string, size_t> spent_;
  Clock::time_point refilled_ = Clock::now();
  std::optional<Clock::time_point> due_;
};

}  // namespace cordon
