// The remote agent: it receives the files, starts the sandbox, enforces its limits and relays its
// channel. If the connection is lost, it ends the sandbox and exits.
#pragma once

#include <string>

namespace cordon::remote {

// Serves one run over stdin and stdout. `base` is the agent's working directory.
void serve(const std::string& base);

}  // namespace cordon::remote
