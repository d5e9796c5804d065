// One connection from the sandbox, and what all connections share.
#pragma once

#include <optional>
#include <string>

#include "gateway/dialer.h"
#include "gateway/guest_connection.h"
#include "gateway/rejection.h"
#include "gateway/secrets.h"
#include "gateway/stream.h"
#include "gateway/supervisor_connection.h"

namespace cordon::gateway {

class Services {
 public:
  // Takes the descriptors that gateway_setup.h lists.
  explicit Services(protocol::GatewaySetup& setup);

  void report(protocol::Incident incident) { supervisor.report({.about = std::move(incident)}); }
  void report_allowed(const policy::Destination& to, std::string detail);
  // The deadline for reading a TLS ClientHello or an HTTP request head.
  [[nodiscard]] Clock::time_point head_deadline() const;

  const policy::NetworkAccess& access;
  Secrets secrets;
  const std::chrono::milliseconds secret_max_age;
  const std::chrono::milliseconds idle_timeout;
  SupervisorConnection supervisor;
  GuestConnection guest;
  Dialer dialer;
  Tls tls;
};

struct Connection {
  Services& services;
  Stream client;
  Stream server;
  policy::Destination to;  // the destination that `server` is connected to
  Route route;
  // True once the client's whole request has been forwarded and it is waiting for the reply.
  bool is_awaiting_reply = false;
  bool is_published = false;  // the client is outside, and the server inside
  // The rules, plus what the user approved for this connection.
  std::optional<policy::NetworkAccess> granted;
  // Used after the sandbox has ended: the bytes in `outside()`'s send queue, and when that number
  // last changed.
  size_t last_unsent = 0;
  Clock::time_point last_progress;

  [[nodiscard]] const policy::NetworkAccess& access() const {
    return granted ? *granted : services.access;
  }
  // Gives `stream`, which is `client` or `server`, an accepted socket or one from the guest.
  void adopt(Stream& stream, Fd socket);
  // Throws a Rejection unless a rule allows `wanted` or the user approves it.
  Task<> authorize(policy::Destination wanted, bool is_http = false);
  // Connects `server` to `to`.
  Task<> dial(bool is_plain_http);
  // Starts TLS on `server`. Throws a Rejection.
  Task<> secure(bool offers_http2);
  // Copies bytes in both directions until both have ended.
  Task<> tunnel();
  // Reports the rejection and sends `response` to the client. If that is empty, resets the
  // connection.
  Task<> refuse(const Rejection& rejection, std::string response);
  void abort();

  // The side to which the sandbox's bytes go.
  [[nodiscard]] Stream& outside() { return is_published ? client : server; }
  // Whether the sandbox has sent, or may still send, data that has not left this host.
  [[nodiscard]] bool is_sending() const;
};

}  // namespace cordon::gateway
