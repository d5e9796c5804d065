// The queue of requests that wait for the user's approval: connections that no rule covers, and
// commands that match an ask rule. Anything but an explicit yes is a refusal.
#pragma once

#include <functional>
#include <list>
#include <string>

#include "supervisor/run_log.h"
#include "sys/process.h"

namespace cordon {

class Approvals {
 public:
  using Send = std::function<void(const GatewayAnswer& answer)>;

  Approvals(const NetworkPolicy& policy, const std::string& sandbox, RunLog& log, Send send)
      : policy_(policy), sandbox_(sandbox), log_(log), send_(std::move(send)) {}

  // Queues a connection, starts the notifier, and returns the message for the user.
  std::string add(const Destination& to, const std::string& reason, uint32_t ticket);
  // Like `add`, for a command. Unless `withdraw` comes first, `reply` is called with the reason for
  // a refusal, or with an empty string on approval.
  using Reply = std::function<void(const std::string& refusal)>;
  std::string add_command(const std::string& line, const std::string& reason, CommandId asker,
                          Reply reply);
  void withdraw(CommandId asker);

  // Returns nullopt if the request is for a command. Throws if no such request is waiting.
  [[nodiscard]] std::optional<Destination> destination_of(const std::string& id) const;
  void decide(const std::string& id, bool is_yes);
  // Answers the waiting connections that the changed rules now decide.
  void review(const NetworkAccess& access);
  void refuse_all();

  // Also refuses the requests that have timed out.
  void watch(Poller& poller);
  [[nodiscard]] std::optional<Clock::time_point> due() const;
  [[nodiscard]] std::vector<WaitingRequest> list() const;

 private:
  struct Waiting {
    WaitingRequest request;
    std::optional<Destination> to;
    Reply reply;
    CommandId asker = 0;
    Clock::time_point due;
  };

  std::string enqueue(Waiting waiting);
  void answer(const Waiting& waiting, const std::string& refusal, std::string_view by);
  void start_notifier(const WaitingRequest& request, const std::string& text);

  const NetworkPolicy& policy_;
  const std::string& sandbox_;
  RunLog& log_;
  Send send_;
  std::list<Waiting> waiting_;  // oldest first
  std::list<Process> notifiers_;
};

}  // namespace cordon
