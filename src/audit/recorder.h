// Writes one run's audit entries, and bounds how much a workload can make the log grow.
//
// Repeats of an entry are counted, and written later as one entry. Each kind of entry has its own
// byte budget, so a flood of one kind cannot hide another. Past kDetailedBytes, entries of that
// kind lose their details; kBriefBytes later, they are only counted. Budgets refill over time and
// with each command, until the whole log reaches kCeilingBytes.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "audit/log.h"
#include "sys/poller.h"

namespace cordon::audit {

class Recorder {
 public:
  static constexpr size_t kDetailedBytes = 8 << 20;
  static constexpr size_t kBriefBytes = 2 << 20;

  static constexpr size_t kCeilingBytes = 256 << 20;

  explicit Recorder(FdRef directory) : log_(directory) {}

  // Records an action of Cordon or the user. Pending repeat counts are written before it.
  void record(LogEntry entry);
  // Records an event that the workload caused, and so could repeat without limit.
  void record_repeatable(const std::string& kind, LogEntry entry, uint64_t count = 1);

  // Queues the pending repeat counts now, so that they precede what follows.
  void flush_counts() { write_counts(false); }

  // Appends the queued entries, and the repeat counts that are due. Throws if the write fails.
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
  std::map<std::string, Repeat> repeats_;  // keyed by the entry's JSON
  std::map<std::string, Repeat> floods_;   // the same, but never evicted
  std::map<std::string, size_t> spent_;
  Clock::time_point refilled_ = Clock::now();
  std::optional<Clock::time_point> due_;
};

}  // namespace cordon::audit
