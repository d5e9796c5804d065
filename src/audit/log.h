// An audit log: a directory with a file of hash-chained JSON lines, and a separate file for the
// head of the chain. docs/monitoring.md gives the format.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "audit/entry.h"
#include "sys/fd.h"

namespace cordon::audit {

inline constexpr const char* kLogLines = "log.jsonl";

struct LogHead {
  uint64_t entries = 0;
  uint64_t bytes = 0;
  std::string hash = std::string(64, '0');
  bool is_running = false;  // a "start" has had no "end" yet
};

// Returns nullopt if the head file is missing or damaged.
std::optional<LogHead> stored_head(FdRef directory);

// Several processes may write one log.
class AuditLog {
 public:
  // Creates the log's files if they do not exist.
  explicit AuditLog(FdRef directory);

  // Appends all of `entries`, or throws and appends none.
  void append(const std::vector<LogEntry>& entries);
  [[nodiscard]] LogHead head() const;

 private:
  [[nodiscard]] std::optional<LogEntry> recover_tail(LogHead& head) const;

  Fd lines_;
  Fd head_;
};

class LogReader {
 public:
  explicit LogReader(FdRef directory, const std::string& name = kLogLines);

  // The next line, without its newline. Returns nullopt if no complete line is available yet.
  std::optional<std::string> next();

 private:
  Fd file_;
  std::string buffer_;
  size_t used_ = 0;
};

struct LogCheck {
  std::string problem;  // empty if the log is intact
  LogHead head;         // the last point up to which the chain is valid
};
// `known_hash`, if not empty, is an earlier head hash that must occur in the chain.
LogCheck check_log(FdRef directory, const std::string& known_hash);

}  // namespace cordon::audit
