// Connections that no rule covers, and commands that one asks about, while they wait for the user.
// Anything but a yes is a no.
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

  // Starts the notifier, and returns the words for the user.
  std::string add(const Destination& to, const std::string& reason, uint32_t ticket);
  // The same. `reply` gets the reason for a no, or nothing, unless `withdraw` comes first.
  using Reply = std::function<void(const std::string& refusal)>;
  std::string add_command(const std::string& line, const std::string& reason, CommandId asker,
                          Reply reply);
  void withdraw(CommandId asker);

  // Nothing for a command. Throws if no such request waits.
  [[nodiscard]] std::optional<Destination> destination_of(const std::string& id) const;
  void decide(const std::string& id, bool is_yes);
  // Answers those that the rules now decide.
  void review(const NetworkAccess& access);
  void refuse_all();

  // Also refuses those whose time is up.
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
  void start_notifier(const WaitingRequest& request, const std::string& words);

  const NetworkPolicy& policy_;
  const std::string& sandbox_;
  RunLog& log_;
  Send send_;
  std::list<Waiting> waiting_;  // oldest first
  std::list<Process> notifiers_;
};

}  // namespace cordon
