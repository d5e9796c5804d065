// The sandboxes that have ended lately, so that their clients can still ask about them.
#pragma once

#include <deque>
#include <mutex>

#include "audit/log.h"
#include "serve/caller.h"
#include "serve/instance_record.h"

namespace cordon::serve {

struct EndedSandbox {
  std::string id;
  int64_t created_at = 0;
  int64_t ended_at = 0;
  std::string cause;  // one word
  std::string owner;
  bool had_changes = false;  // so it was not removed at its end
};

// All that is stored of each is a hard link to its log, named after the fields above. Thread-safe.
class EndedSandboxes {
 public:
  EndedSandboxes(const state::StateDirectory& state, const std::string& server_name);

  // A failure only loses the entry.
  void add(const InstanceRecord& record, std::string_view cause, bool had_changes);
  [[nodiscard]] std::optional<EndedSandbox> find(const Caller& caller, const std::string& id) const;
  [[nodiscard]] audit::LogReader read_log(const EndedSandbox& ended) const;
  // Forgets those that are too old.
  void sweep();

 private:
  const state::StateDirectory& state_;
  Fd directory_;
  mutable std::mutex mutex_;
  std::map<std::string, std::deque<EndedSandbox>> by_owner_;  // oldest first
};

}  // namespace cordon::serve
