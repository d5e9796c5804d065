// The commands that run in a sandbox, whoever started them. Each is logged before it starts.
#pragma once

#include <map>
#include <vector>

#include "supervisor/run_log.h"

namespace cordon {

class Commands {
 public:
  Commands(const Plan& plan, Channel& guest, RunLog& log) : plan_(plan), guest_(guest), log_(log) {}

  CommandId next_id();
  // The plan's variables, with `added` in the place of those of the same name.
  [[nodiscard]] std::vector<std::string> environment(const std::vector<std::string>& added) const;

  // The request's environment is what to add to the plan's.
  void spawn(message::Spawn request, std::vector<Fd> descriptors, LiveCommand::Kind kind);
  // Keeps up with what the guest says about them.
  void note(const Message& message);
  void detach(CommandId id);
  // For one whose caller has gone: kills it unless it is detached, and ends its streams.
  void abandon(CommandId id);

  [[nodiscard]] std::vector<LiveCommand> list() const;
  [[nodiscard]] size_t count() const { return running_.size(); }

 private:
  void relocate(message::Spawn& request, std::vector<Fd>& descriptors) const;

  const Plan& plan_;
  Channel& guest_;
  RunLog& log_;
  CommandId last_id_ = 0;
  std::map<CommandId, LiveCommand> running_;
};

}  // namespace cordon
