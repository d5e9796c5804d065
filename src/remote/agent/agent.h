// The far side of a run: it takes the files, starts the sandbox, keeps its limits and relays its
// channel. When the link is lost, it ends the sandbox and itself.
#pragma once

#include <string>

namespace cordon::far {

// On standard input and output. `base` is the folder that it works in.
void serve(const std::string& base);

}  // namespace cordon::far
