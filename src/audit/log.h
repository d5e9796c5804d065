// An audit log: a folder with hash-chained JSON lines, and apart from them the chain's head.
// docs/monitoring.md gives the format.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "audit/entry.h"
#include "sys/fd.h"

namespace cordon {

inline constexpr const char* kLogLines = "log.jsonl";

struct LogHead {
  uint64_t entries = 0;
  uint64_t bytes = 0;
  std::string hash = std::string(64, '0');
  bool is_running = false;  // a "start" has had no "end" yet
};

// Nothing if it is missing or damaged.
std::optional<LogHead> stored_head(FdRef folder);

// Several processes may write one log.
class AuditLog {
 public:
  // Makes the files if they are not there.
  explicit AuditLog(FdRef folder);

  // Adds all of them, or throws and adds none.
  void append(const std::vector<LogEntry>& entries);
  [[nodiscard]] LogHead head() const;

 private:
  [[nodiscard]] std::optional<LogEntry> adopt_surplus(LogHead& head) const;

  Fd lines_;
  Fd head_;
};

class LogReader {
 public:
  explicit LogReader(FdRef folder);

  // The next line without its end. Nothing if no whole one has been written yet.
  std::optional<std::string> next();

 private:
  Fd file_;
  std::string buffer_;
  size_t used_ = 0;
};

struct LogCheck {
  std::string problem;  // empty if the log is whole
  LogHead head;         // as far as the chain holds
};
// `known_hash`, if not empty, is a head from the past, which the chain must lead through.
LogCheck check_log(FdRef folder, const std::string& known_hash);

}  // namespace cordon
