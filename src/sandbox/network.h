// The host's side of a sandbox's network. It starts the gateway when the first connection comes,
// and never a second time.
#pragma once

#include <string>
#include <vector>

#include "channel/channel.h"
#include "plan/plan.h"
#include "sandbox/incidents.h"
#include "sys/process.h"

namespace cordon {

// Has the gateway's program make a CA, as this one has no TLS library.
Authority fetch_authority();

class Network {
 public:
  // Takes the published ports. Throws if one is in use.
  Network(const Plan& plan, Authority authority, std::vector<std::string> secret_values,
          const std::vector<std::string>& command);

  // Gives the guest the rules, and its socket to the gateway.
  void open(Channel& channel, bool holds_connects);
  void watch(Poller& poller);
  void note(const message::Blocked& blocked) { incidents_.add(blocked, setup_.access, command_); }

  // Once the guest has gone: waits briefly for what the command sent last.
  Incidents close();

 private:
  void publish(const Publication& publication);
  void start_gateway();
  void receive_reports();

  GatewaySetup setup_;
  const std::vector<std::string>& command_;
  std::string trust_file_;
  std::string gateway_program_;
  std::string resolver_program_;
  // These two are watched until the gateway takes them over.
  Fd tunnels_;
  std::vector<Fd> listeners_;
  Fd reports_;
  Process resolver_;
  Process gateway_;
  Incidents incidents_;
};

}  // namespace cordon
