#include "state/activity.h"

#include <unistd.h>

#include "base/path.h"
#include "state/optional_record.h"

namespace cordon::state {
namespace {

constexpr const char* kActivityFile = "activity";
// A symlink to "profile/NAME" or "program/NAME", as reading one costs a start least.
constexpr const char* kAgentLink = "agent";

}  // namespace

AgentActivity read_activity(FdRef sandbox) {
  return read_optional_record<AgentActivity>(sandbox, kActivityFile).value_or(AgentActivity());
}

void save_activity(FdRef sandbox, const AgentActivity& activity) {
  if (activity != read_activity(sandbox))
    replace_file(sandbox, kActivityFile, encode_record(activity));
}

std::string read_agent_name(FdRef sandbox) {
  return std::string(base_name(try_read_link(sandbox, kAgentLink).value_or("")));
}

void note_agent_name(FdRef sandbox, const std::string& profile, const std::string& program) {
  constexpr size_t kMaxNameBytes = 40;
  if (profile.empty() && base_name(program).empty()) return;
  const std::string name = profile.empty()
                               ? join("program", base_name(program).substr(0, kMaxNameBytes))
                               : join("profile", profile);
  const std::optional<std::string> old = try_read_link(sandbox, kAgentLink);
  if (old == name || (old && profile.empty() && parent_of(*old) == "profile")) return;
  if (old) unlinkat(sandbox.get(), kAgentLink, 0);
  [[maybe_unused]] const int result = symlinkat(name.c_str(), sandbox.get(), kAgentLink);
}

}  // namespace cordon::state
