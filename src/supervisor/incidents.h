// The connections that were denied or that failed during a run, without duplicates.
#pragma once

#include <string>
#include <vector>

#include "protocol/gateway_setup.h"
#include "protocol/messages.h"

namespace cordon::supervisor {

struct Incidents {
  static constexpr size_t kMaxCount = 100;

  std::vector<protocol::Incident> list;
  bool has_more = false;
  std::vector<protocol::Incident> cut;  // uploads that were cut short; these are in `list` too
  std::optional<std::string> gateway_failure;  // why the gateway died, if it did

  // Returns whether the incident was added: false for a duplicate, or if the list is full.
  bool add(const protocol::Incident& incident);
};

// The reason is computed here, so that the guest cannot choose the text that Cordon prints. A DNS
// lookup has no port, so the port that follows the name in `command` is used.
std::optional<protocol::Incident> explain_block(const message::Blocked& blocked,
                                                const policy::NetworkAccess& access,
                                                const std::vector<std::string>& command);

}  // namespace cordon::supervisor
