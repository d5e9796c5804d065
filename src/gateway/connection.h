// One connection from the sandbox, and what all connections share.
#pragma once

#include <optional>
#include <string>

#include "gateway/dialer.h"
#include "gateway/guest_link.h"
#include "gateway/refusal.h"
#include "gateway/secrets.h"
#include "gateway/stream.h"
#include "gateway/supervisor_link.h"

namespace cordon {

class Services {
 public:
  // Takes the descriptors that gateway_setup.h lists.
  explicit Services(GatewaySetup& setup);

  void report(Incident incident) { supervisor.tell({.about = std::move(incident)}); }
  void report_allowed(const Destination& to, std::string detail);
  // For a hello, or the head of a request.
  [[nodiscard]] Clock::time_point head_deadline() const;

  const NetworkAccess& access;
  const Secrets secrets;
  const std::chrono::milliseconds idle_timeout;
  SupervisorLink supervisor;
  GuestLink guest;
  Dialer dialer;
  Tls tls;
};

struct Connection {
  Services& services;
  Stream client;
  Stream server;
  Destination to;  // where `server` leads
  Route route;
  // All that the client has sent so far has been passed on, and it sends no more before a reply.
  bool is_answering = false;
  bool is_published = false;             // the client is outside, and the server inside
  std::optional<NetworkAccess> granted;  // the rules, and what the user allowed for this one
  // Once the sandbox has ended: what `outside` had left to send, and when that last changed.
  size_t last_unsent = 0;
  Clock::time_point last_progress;

  [[nodiscard]] const NetworkAccess& access() const { return granted ? *granted : services.access; }
  // Throws a Refusal unless a rule allows it, or the user does.
  Task<> obtain(Destination wanted, bool is_http = false);
  // Connects `server` to `to`.
  Task<> dial(bool is_plain_http);
  // Both ways, to the end of both.
  Task<> tunnel();
  // Reports it, and gives the client `words`, or else a reset.
  Task<> refuse(const Refusal& refusal, std::string words);
  void abort();

  // The side to which the sandbox's bytes go.
  [[nodiscard]] Stream& outside() { return is_published ? client : server; }
  // Whether the sandbox has sent, or may still send, something that has not left this machine.
  [[nodiscard]] bool is_sending() const;
};

}  // namespace cordon
