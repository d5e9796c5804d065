// The commands that run in a sandbox, whoever started them. Each is logged before it starts.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "supervisor/run_log.h"

namespace cordon::supervisor {

class Commands {
 public:
  // `before_attached` is called before each command that joins the running sandbox.
  Commands(const plan::Plan& plan, protocol::Channel& guest, RunLog& log,
           std::function<void(protocol::CommandId)> before_attached)
      : plan_(plan), guest_(guest), log_(log), before_attached_(std::move(before_attached)) {}

  protocol::CommandId next_id();
  // The plan's environment, with `added` overriding variables of the same name.
  [[nodiscard]] std::vector<std::string> environment(const std::vector<std::string>& added) const;

  // `request.environment` is added to the plan's environment.
  void spawn(message::Spawn request, std::vector<Fd> descriptors, protocol::LiveCommand::Kind kind);
  // Updates the table from the guest's messages about commands that start and exit.
  void note(const protocol::CommandEvent& event);
  void detach(protocol::CommandId id);
  // For a command whose client has disconnected: unless the command is detached, kills it and
  // closes its streams.
  void abandon(protocol::CommandId id);

  [[nodiscard]] std::vector<protocol::LiveCommand> list() const;
  [[nodiscard]] size_t count() const { return running_.size(); }

 private:
  void relocate(message::Spawn& request, std::vector<Fd>& descriptors) const;

  const plan::Plan& plan_;
  protocol::Channel& guest_;
  RunLog& log_;
  std::function<void(protocol::CommandId)> before_attached_;
  protocol::CommandId last_id_ = 0;
  std::map<protocol::CommandId, protocol::LiveCommand> running_;
};

}  // namespace cordon::supervisor
