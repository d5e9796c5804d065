// The gateway's end of its socket to the supervisor. Every decision is sent out, and answers and
// new rules come in. No decision is dropped: while the supervisor is behind, new traffic waits.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>

#include "gateway/task.h"
#include "protocol/gateway_setup.h"

namespace cordon::gateway {

class SupervisorConnection {
 public:
  // New rules replace those in `setup`.
  SupervisorConnection(protocol::GatewaySetup& setup, Fd socket)
      : setup_(setup), socket_(std::move(socket)) {}

  // Returns when the supervisor has gone.
  Task<> listen();
  Task<> deliver();
  Task<> flush();

  // Returns once the supervisor, or a call of `begin_finishing`, says that the sandbox has ended.
  Task<> await_finishing();
  void begin_finishing();
  // Whether the supervisor has stopped waiting for the sandbox's uploads.
  [[nodiscard]] bool should_abort_uploads() const { return should_abort_uploads_; }

  void report(protocol::GatewayEvent event);
  // Applies the rules that have arrived, and waits while the supervisor is suspended or too many
  // reports are queued.
  Task<> synchronize();
  // Asks the user. Returns the reason for a refusal, or an empty string for approval. Concurrent
  // callers for one destination share one question.
  Task<std::string> ask(protocol::Incident about);
  // Has the supervisor run the secret's command again. Returns an empty string if that fails.
  Task<std::string> refetch(std::string name);
  // A bridged connection reads EOF also when the supervisor dies or gives up on the bridge. This
  // returns once the supervisor has shown that it did neither. Otherwise the connection is reset.
  Task<> confirm_end();

  // Takes the listener of a port that was published after the start.
  std::function<void(Fd listener, uint16_t port)> on_listener;
  // Takes one connection to a port inside, which a client of the supervisor has asked for.
  std::function<void(Fd client, uint16_t port)> on_inbound;

 private:
  struct PendingQuestion {
    uint32_t ticket = 0;
    std::optional<protocol::GatewayAnswer> answer;
  };

  // Concurrent callers with one `subject` share one question.
  Task<std::optional<protocol::GatewayAnswer>> await_answer(std::string subject,
                                                            protocol::GatewayEvent question,
                                                            std::chrono::milliseconds timeout);
  void take_rules(const protocol::GatewayAnswer& answer);
  void receive();
  void send_queued();

  protocol::GatewaySetup& setup_;
  Waitable socket_;
  bool is_closed_ = false;
  bool is_paused_ = false;
  bool is_finishing_ = false;
  bool should_abort_uploads_ = false;
  std::string new_rules_;  // the pieces received so far
  std::deque<std::string> queue_;
  std::map<std::string, uint32_t> repeats_;  // recent reports, and how often each has recurred
  std::map<std::string, std::shared_ptr<PendingQuestion>> questions_;
  uint32_t last_ticket_ = 0;
  uint32_t last_ping_ = 0;
  uint32_t last_pong_ = 0;
  Notifier report_added_;
  Notifier state_changed_;
};

}  // namespace cordon::gateway
