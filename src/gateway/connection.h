// One connection from the sandbox, and what all connections share.
#pragma once

#include <set>
#include <string>

#include "gateway/dialer.h"
#include "gateway/guest_link.h"
#include "gateway/refusal.h"
#include "gateway/secrets.h"
#include "gateway/stream.h"

namespace cordon {

class Services {
 public:
  // Takes the descriptors that gateway_setup.h lists.
  explicit Services(const GatewaySetup& setup);

  // Tells the supervisor, once for each different one.
  void report(Incident incident);
  // For a hello, or the head of a request.
  [[nodiscard]] Clock::time_point head_deadline() const;

  const NetworkAccess& access;
  const Secrets secrets;
  const std::chrono::milliseconds idle_timeout;
  GuestLink guest;
  Dialer dialer;
  Tls tls;

 private:
  std::set<std::string> reported_;
};

struct Connection {
  Services& services;
  Stream client;
  Stream server;
  Destination to;  // where `server` leads
  Route route;
  // All that the client has sent so far has been passed on, and it sends no more before a reply.
  bool is_answering = false;
  bool is_published = false;  // the client is outside, and the server inside

  // Both ways, to the end of both.
  Task<> tunnel();
  // Reports it, and gives the client `words`, or else a reset.
  Task<> refuse(const Refusal& refusal, std::string words);
  void abort();
};

}  // namespace cordon
