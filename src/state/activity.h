// Two small records in a sandbox's directory, from which a listing learns what its agent is doing.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>

#include "sys/fd.h"

namespace cordon::state {

struct AgentActivity {
  static constexpr uint8_t kVersion = 1;
  enum class State : uint8_t { idle, working, waiting };
  friend constexpr State last_value(State /*any*/) { return State::waiting; }

  int64_t run_started = 0;  // of the run that the next two are about
  State state = State::idle;
  bool is_reported = false;  // by hooks; otherwise "working" means that files are being written
  std::string last_prompt;
  uint32_t last_turn = 0;

  static auto fields(auto& self) {
    return std::tie(self.run_started, self.state, self.is_reported, self.last_prompt,
                    self.last_turn);
  }
  bool operator==(const AgentActivity&) const = default;
};

// In each function, `sandbox` is the sandbox's directory. A damaged record reads as an empty one.
AgentActivity read_activity(FdRef sandbox);
void save_activity(FdRef sandbox, const AgentActivity& activity);

// The profile that the sandbox last ran under or, if it never had one, its last program's name.
std::string read_agent_name(FdRef sandbox);
// Either may be empty. A failure is ignored.
void note_agent_name(FdRef sandbox, const std::string& profile, const std::string& program);

}  // namespace cordon::state
