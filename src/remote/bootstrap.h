// Gets Cordon's agent running on another machine, which needs only a shell and a few usual tools.
#pragma once

#include "remote/tool.h"

namespace cordon {

// The command to run there. `folder` is where the agent works; if empty, the account's cache. The
// programs go into `part` of it; if empty, one that is named after their content.
Words bootstrap_command(const std::string& folder, const std::string& part, const Words& arguments);

// The same for removing what is kept under `key`.
Words forget_command(const std::string& folder, const std::string& key);

// Checks the architecture, and uploads the programs that are missing. Returns that kernel's boot
// id. `place` is for messages.
std::string meet_agent(Tool& transport, const std::string& place);

// The next of the agent's own lines, without its mark. Throws if the transport ends first.
std::string read_agent_line(Tool& transport, const std::string& place);

}  // namespace cordon
