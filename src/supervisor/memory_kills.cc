#include "supervisor/memory_kills.h"

#include <algorithm>
#include <utility>

#include "protocol/outcome.h"

namespace cordon::supervisor {

bool MemoryKills::note_total(uint64_t total) {
  if (total <= total_) return false;
  const uint64_t count = total - std::exchange(total_, total);
  for (auto& [id, suspicion] : running_) {
    suspicion.kills += count;
    suspicion.was_alone |= running_.size() == 1;
  }
  return true;
}

// A command that succeeds may still have lost a process, as in `hog | tail`. It is told only if no
// other command can have been hit.
bool MemoryKills::note_exit(const message::Exited& exited) {
  const auto entry = running_.extract(exited.command);
  if (entry.empty() || entry.mapped().kills == 0) return false;
  const int status = protocol::outcome_of(exited).exit_code;
  if (status == protocol::kExitKilled) {
    for (auto& [id, other] : running_) other.kills -= std::min(other.kills, entry.mapped().kills);
  }
  return status != 0 || entry.mapped().was_alone;
}

}  // namespace cordon::supervisor
