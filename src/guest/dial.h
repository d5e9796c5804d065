// The sandbox's end of a forwarded ssh connection; see protocol/ssh_work.h. It runs as a command,
// so it reaches exactly what a command can.
#pragma once

#include <string>

namespace cordon::guest {

int dial_and_relay(const std::string& host, const std::string& port);

}  // namespace cordon::guest
