// `cordon log --summary`: a log's entries, grouped and counted.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "audit/entry.h"

namespace cordon::ops {

struct LogSummary {
  // Each maps a subject to the number of times that it occurred. Past 10,000 subjects, the rest are
  // counted under the empty one.
  using Counts = std::map<std::string, uint64_t>;

  void add(const audit::LogEntry& entry);

  uint64_t entries = 0;
  std::string first_time;
  std::string last_time;
  Counts events;
  Counts programs;  // of the commands that were started, reported or traced
  Counts allowed;   // hosts and git remotes
  Counts denied;
  Counts secrets;  // "NAME to HOST"
};

}  // namespace cordon::ops
