// Starts the remote agent on a machine that needs only a shell and a few standard tools.
#pragma once

#include "remote/tool.h"

namespace cordon::remote {

// The command to run remotely. `directory` is the agent's working directory; if empty, it is in the
// account's cache. The programs go into its subdirectory `part`; if empty, one named by their hash.
Argv bootstrap_command(const std::string& directory, const std::string& part,
                       const Argv& arguments);

// The command that removes the remote copy that is kept under `key`.
Argv remove_copy_command(const std::string& directory, const std::string& key);

// Checks the architecture, and uploads the programs that are missing. Returns the remote kernel's
// boot id. `place` names the remote machine in messages.
std::string bootstrap_agent(Tool& transport, const std::string& place);

// Returns the agent's next line, without kAgentLinePrefix. Throws if the transport ends first.
std::string read_agent_line(Tool& transport, const std::string& place);

}  // namespace cordon::remote
