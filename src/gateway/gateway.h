// Accepts connections from the guest and on published ports, and enforces the connection limit and
// the idle timeout.
#pragma once

#include <list>

#include "gateway/connection.h"

namespace cordon::gateway {

class Gateway {
 public:
  Gateway(protocol::GatewaySetup& setup, size_t max_descriptors);

  // The process exits when the supervisor disconnects, or when the sandbox has ended and its last
  // bytes have been sent.
  void start();

 private:
  Task<> receive_tunnels();
  Task<> accept_published(Fd socket, uint16_t port);
  Task<> close_idle();
  Task<> finish();
  void abort_if_stalled(Connection& connection, Clock::time_point since);
  void admit(Fd socket, const std::function<Task<>(Connection&)>& serve_it);

  const protocol::GatewaySetup& setup_;
  Services services_;
  size_t max_connections_;
  std::list<Connection> connections_;
  Notifier connection_ended_;
  bool has_guest_ = true;
};

}  // namespace cordon::gateway
