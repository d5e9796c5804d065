// One end of a test of whether two Pods reach each other.
#pragma once

#include <string>

namespace cordon::remote {

// Listens on `own_address`. For each address on stdin, it connects to the same port there and
// prints "reached" or "blocked".
void serve_canary(const std::string& own_address);

}  // namespace cordon::remote
