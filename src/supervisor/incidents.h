// What a run's network denied or failed to reach, without repeats.
#pragma once

#include <string>
#include <vector>

#include "protocol/messages.h"
#include "protocol/gateway_setup.h"

namespace cordon {

struct Incidents {
  static constexpr size_t kMost = 100;

  std::vector<Incident> list;
  bool has_more = false;
  std::vector<Incident> cut;  // uploads that were lost in part; these are in the list too
  bool gateway_died = false;

  // Returns whether it is one more in the list.
  bool add(const Incident& incident);
};

// The reason is worked out here, so the guest cannot put words in Cordon's mouth. A lookup has no
// port, so the one that `command` gives with the name is taken.
std::optional<Incident> explain_block(const message::Blocked& blocked, const NetworkAccess& access,
                                      const std::vector<std::string>& command);

}  // namespace cordon
