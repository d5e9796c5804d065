// The queue of requests that wait for the user's approval: connections that no rule covers, and
// commands that match an ask rule. Anything but an explicit yes is a refusal.
#pragma once

#include <functional>
#include <list>
#include <string>

#include "supervisor/run_log.h"
#include "sys/process.h"

namespace cordon::supervisor {

class Approvals {
 public:
  using Send = std::function<void(const protocol::GatewayAnswer& answer)>;

  Approvals(const policy::NetworkPolicy& policy, const std::string& sandbox, RunLog& log, Send send)
      : policy_(policy), sandbox_(sandbox), log_(log), send_(std::move(send)) {}

  // Queues a connection, starts the notifier, and returns the message for the user.
  std::string add(const policy::Destination& to, const std::string& reason, uint32_t ticket);
  // Like `add`, for a command. Unless `withdraw` comes first, `reply` is called with the reason for
  // a refusal, or with an empty string on approval.
  using Reply = std::function<void(const std::string& refusal)>;
  std::string add_command(const std::string& line, const std::string& reason,
                          protocol::CommandId asker, Reply reply);
  void withdraw(protocol::CommandId asker);

  // Returns nullopt if the request is for a command. Throws if no such request is waiting.
  [[nodiscard]] std::optional<policy::Destination> destination_of(const std::string& id) const;
  void decide(const std::string& id, bool is_yes);
  // Answers the waiting connections that the changed rules now decide.
  void review(const policy::NetworkAccess& access);
  void refuse_all();

  // Also refuses the requests that have timed out.
  void watch(Poller& poller);
  [[nodiscard]] std::optional<Clock::time_point> due() const;
  [[nodiscard]] std::vector<protocol::WaitingRequest> list() const;

 private:
  struct Waiting {
    protocol::WaitingRequest request;
    std::optional<policy::Destination> to;
    Reply reply;
    protocol::CommandId asker = 0;
    Clock::time_point due;
  };

  std::string enqueue(Waiting waiting);
  void answer(const Waiting& waiting, const std::string& refusal, std::string_view by);
  void start_notifier(const protocol::WaitingRequest& request, const std::string& text);

  const policy::NetworkPolicy& policy_;
  const std::string& sandbox_;
  RunLog& log_;
  Send send_;
  std::list<Waiting> waiting_;  // oldest first
  std::list<Process> notifiers_;
};

}  // namespace cordon::supervisor
