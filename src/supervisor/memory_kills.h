// Tells the commands of a sandbox that outlives its memory limit when that limit has killed a
// process. The kernel only counts such kills, so they are matched to commands by time and by
// status.
#pragma once

#include <map>

#include "protocol/messages.h"

namespace cordon::supervisor {

class MemoryKills {
 public:
  void note_start(protocol::CommandId id) { running_[id] = {}; }
  // `total` processes have been killed so far. Returns whether any of them is new.
  bool note_total(uint64_t total);
  // Returns whether a kill may have hit this command, or a process of its.
  bool note_exit(const message::Exited& exited);

 private:
  struct Suspicion {
    uint64_t kills = 0;      // during the command, and not explained by another command's end
    bool was_alone = false;  // no other command was running at one of them
  };
  std::map<protocol::CommandId, Suspicion> running_;
  uint64_t total_ = 0;
};

}  // namespace cordon::supervisor
