// One end of a test of whether two Pods reach each other.
#pragma once

#include <string>

namespace cordon::far {

// Listens at its own address. For each address on standard input, it then says whether the same
// port there is "reached" or "blocked".
void serve_canary(const std::string& own_address);

}  // namespace cordon::far
