// The host's side of a sandbox's network. It starts the gateway on the first connection, and never
// restarts it.
#pragma once

#include <string>
#include <vector>

#include "plan/plan.h"
#include "protocol/bridge.h"
#include "protocol/channel.h"
#include "state/logins.h"
#include "supervisor/approvals.h"
#include "supervisor/incidents.h"
#include "supervisor/live_rules.h"
#include "supervisor/published_ports.h"
#include "supervisor/secret_refetcher.h"
#include "sys/helper.h"
#include "sys/process.h"

namespace cordon::supervisor {

class Network {
 public:
  struct Callbacks {
    std::function<void(const protocol::Incident& incident)> on_incident;
    std::function<void(const std::string& text)> on_request;
    std::function<void(const std::string& text)> on_long_upload;
  };

  // Listens on the published ports. Throws if one is in use.
  Network(const policy::Policy& policy, const plan::Place& place, const plan::Plan& plan,
          protocol::Authority authority, std::vector<std::string> secret_values,
          const std::vector<std::string>& command);

  // Gives the plan's logins their key, and the private home the login's files. Call once that
  // exists.
  void prepare_login(const plan::Plan& plan, FdRef sandbox, const workspace::Notify& notify);
  // Call once the home is as the sandbox has left it.
  void finish_login();

  // Sends the guest the rules and its socket to the gateway. For a channel that cannot pass
  // descriptors, connections are multiplexed over `streams`, which is otherwise null.
  void open(const plan::Plan& plan, protocol::Channel& channel, protocol::Streams* streams,
            RunLog& log, Callbacks callbacks);
  void deliver(const message::Bridged& packet);
  [[nodiscard]] bool is_carrying() const { return bridge_ && bridge_->is_busy(); }
  void watch(Poller& poller);
  [[nodiscard]] std::optional<Clock::time_point> due() const {
    return earliest(earliest(approvals_->due(), refetcher_.due()),
                    login_ ? login_->due() : std::nullopt);
  }
  void note(const message::Blocked& blocked);

  // Call before this process is suspended and after it resumes. The command can cause a suspension.
  void pause(bool is_paused);

  // These three change nothing if they throw. `allow` returns notices for the user.
  std::vector<std::string> allow(const std::string& rule);
  void decide(const control_request::Decide& decision);
  void narrow(const control_request::Narrow& narrowing);
  // Adds a port, written as for --publish. A bare one falls back to any free port of the host.
  protocol::PublishedPort publish(const std::string& port);
  // Returns a socket that the gateway relays to that port inside. Throws if --publish could not
  // offer the port.
  Fd connect_inside(uint16_t port);
  [[nodiscard]] const std::vector<protocol::PublishedPort>& published() const { return published_; }
  // The URLs of the plan's ports that the user cannot know.
  [[nodiscard]] std::vector<std::string> port_notices() const;
  // Checks `line` against the command rules. `reply` is called, at once or when the user answers,
  // with the reason for a refusal or with an empty string.
  void check_command(const std::string& line, protocol::CommandId asker,
                     const Approvals::Reply& reply);
  void withdraw(protocol::CommandId asker) { approvals_->withdraw(asker); }
  [[nodiscard]] std::vector<protocol::WaitingRequest> requests() const {
    return approvals_->list();
  }
  [[nodiscard]] const std::vector<std::string>& added_rules() const { return rules_.added(); }
  [[nodiscard]] reply::WholePolicy whole_policy() const { return rules_.whole(); }

  [[nodiscard]] const std::vector<std::string>& secret_values() const {
    return setup_.secret_values;
  }
  // Throws if one of `texts` holds the value of a secret.
  void check_free_of_secrets(const std::vector<std::string>& texts) const;

  // Call when the sandbox's processes have ended. From then on the gateway aborts stalled uploads.
  void begin_finishing();
  // The time until which an upload counts as active, given the gateway's last progress report.
  [[nodiscard]] Clock::time_point uploading_until() const { return uploading_until_; }
  // Call once the guest has ended. Lets the gateway deliver the remaining data.
  void release_guest();
  [[nodiscard]] bool has_gateway() const { return static_cast<bool>(reports_); }
  // Resets the connections that are still sending, and ends the gateway.
  Incidents close();

 private:
  void hand_to_gateway(PortListeners listeners);
  void find_programs();
  [[nodiscard]] policy::Publication check_inbound(const policy::Assignment& port) const;
  void send_rules_to_guest(bool opens_gateway);
  void start_gateway();
  void receive_reports();
  void reap_gateway();
  void note_gateway_failure(const std::string& reason);
  void record(const protocol::GatewayEvent& event);
  void note_upload(const protocol::Incident& about);
  void note_cut(const protocol::Incident& incident);
  void handle_question(const protocol::GatewayEvent& question);
  void refetch(const protocol::GatewayEvent& request);
  void answer(const protocol::GatewayAnswer& answer);
  // If that is not possible, adds a notice for the user to `remarks`.
  void start_redirecting(std::vector<std::string>& remarks);
  std::vector<std::string> add_rule(const policy::Assignment& rule);
  void enforce(protocol::GatewayRules rules, const control_request::Narrow& narrowing);

  const policy::NetworkPolicy& policy_;
  const policy::CommandRules& command_rules_;
  LiveRules rules_;
  protocol::GatewaySetup setup_;
  std::optional<policy::NetworkAccess> unnarrowed_;  // the rules before `narrowing_` is applied
  control_request::Narrow narrowing_;
  const std::vector<std::string>& command_;
  // These are set by `open`.
  const plan::Plan* plan_ = nullptr;  // the final one
  protocol::Streams* streams_ = nullptr;
  std::optional<protocol::Bridge> bridge_;
  protocol::Channel* guest_ = nullptr;
  RunLog* log_ = nullptr;
  Callbacks callbacks_;
  std::optional<Approvals> approvals_;
  SecretRefetcher refetcher_;
  std::optional<state::SharedLogin> login_;

  std::string gateway_program_;
  std::string resolver_program_;
  // These two are watched until the gateway takes them over.
  Fd tunnels_;
  std::vector<Fd> listeners_;
  std::vector<protocol::PublishedPort> published_;  // first the plan's, in its order
  Fd reports_;
  std::optional<Helper> resolver_;
  std::optional<Helper> gateway_;
  Incidents incidents_;
  std::vector<Fd> new_tap_;  // until it is sent to the guest
  bool is_closing_ = false;
  Clock::time_point uploading_until_;
  unsigned upload_reports_ = 0;
};

}  // namespace cordon::supervisor
