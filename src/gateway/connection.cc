#include "gateway/connection.h"

#include "sys/codec.h"
#include "sys/packets.h"

namespace cordon {

Services::Services(const GatewaySetup& setup)
    : access(setup.access),
      secrets(setup.access.secrets, setup.secret_values),
      idle_timeout(setup.idle_milliseconds),
      guest(Fd(kGatewayGuestFd)),
      dialer(setup, Fd(kGatewayResolverFd)),
      tls(setup.authority, setup.trust_roots) {}

void Services::report(Incident incident) {
  constexpr size_t kMostReports = 1000;
  constexpr size_t kLongestText = 1024;
  if (incident.why.value.size() > kLongestText) incident.why = {incident.why.reason};
  for (std::string* text : {&incident.method, &incident.path, &incident.why.reason})
    text->resize(std::min(text->size(), kLongestText));
  const std::string packet = encoded(incident);
  if (reported_.size() >= kMostReports || reported_.contains(packet)) return;
  if (send_packet(kGatewaySupervisorFd, packet) == 0) reported_.insert(packet);
}

Clock::time_point Services::head_deadline() const {
  return Clock::now() + std::min<std::chrono::milliseconds>(idle_timeout, std::chrono::seconds(30));
}

Task<> Connection::tunnel() {
  return run_both(pump(client, server), pump(server, client), [this] { abort(); });
}

Task<> Connection::refuse(const Refusal& refusal, std::string words) {
  services.report(refusal.incident);
  server.reset();
  if (words.empty()) co_return abort();
  co_await client.write(words);
  co_await client.close_gently();
}

void Connection::abort() {
  client.abort();
  server.abort();
}

}  // namespace cordon
