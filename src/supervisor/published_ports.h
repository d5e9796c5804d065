// Listens on the host for the servers inside a sandbox.
#pragma once

#include <vector>

#include "policy/network.h"
#include "protocol/control.h"
#include "sys/fd.h"

namespace cordon::supervisor {

struct PortListeners {
  protocol::PublishedPort published;
  std::vector<Fd> sockets;
};

// "localhost:8080", or with the publication's own address.
std::string host_side_of(const policy::Publication& publication, uint16_t host_port);

// Throws if the host's port cannot be had.
PortListeners listen_for(const policy::Publication& publication);

}  // namespace cordon::supervisor
