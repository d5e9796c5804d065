// Runs a dev container's lifecycle commands inside the sandbox, one step after another.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <optional>

#include "plan/devcontainer_plan.h"
#include "protocol/command_client.h"
#include "supervisor/commands.h"

namespace cordon::supervisor {

class Lifecycle {
 public:
  using Report = std::function<void(const std::string& line)>;
  // `alert` tells the user of a failure once the start is over.
  Lifecycle(const plan::Plan& plan, Commands& commands, protocol::Streams& streams, Report notify,
            Report alert);

  // Runs the supervisor's loop once, and returns false if the sandbox is ending.
  using Poll = std::function<bool(std::optional<Clock::time_point> deadline)>;
  // Runs the steps of a start, and with `attaches` those of an attach. Their output goes to the
  // standard error. Returns when they are over or have failed, or when only a step that may be a
  // server is left running.
  void start(bool attaches, const Poll& poll);
  // Runs the steps of an attach in the background, unless they are running already.
  void attach();

  void handle(const protocol::CommandEvent& event);
  // Starts the next step if the last is over. The supervisor's loop calls it before it waits.
  void advance();
  // Whether `start` has nothing more to wait for.
  [[nodiscard]] bool is_settled() const;

 private:
  struct Running {
    protocol::CommandClient client;
    std::string label;
    std::string tail;  // of its output
  };

  void begin_step();
  void take_output(protocol::CommandId id, std::string_view bytes);
  void end_step();

  const plan::Plan& plan_;
  Commands& commands_;
  protocol::Streams& streams_;
  Report notify_;
  Report alert_;
  std::deque<const plan::PlannedStep*> steps_;  // the first is running, if any is
  std::list<Running> running_;
  bool is_starting_ = false;
  bool has_failed_before_attach_ = false;
  std::optional<Clock::time_point> wait_until_;  // for the running step; none: until it ends
};

}  // namespace cordon::supervisor
