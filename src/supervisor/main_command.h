// The host's side of a sandbox's main command: the caller's own descriptors, or a shared terminal.
#pragma once

#include "protocol/messages.h"
#include "protocol/outcome.h"
#include "sys/poller.h"

namespace cordon::supervisor {

class MainCommand {
 public:
  MainCommand() = default;
  MainCommand(const MainCommand&) = delete;
  MainCommand& operator=(const MainCommand&) = delete;
  virtual ~MainCommand() = default;

  // Ignores an event about another command.
  virtual void handle(const protocol::CommandEvent& event) = 0;
  // Must be called after Streams::watch.
  virtual void watch(Poller& poller) = 0;

  [[nodiscard]] virtual bool has_started() const = 0;
  [[nodiscard]] virtual bool has_ended() const = 0;
  // Whether the command has ended, or the channel to it.
  [[nodiscard]] virtual bool is_over() const = 0;
  // Whether it is over, and all of its output has been relayed.
  [[nodiscard]] virtual bool is_done() const = 0;
  // Whether a signal killed the command, or has reached this process since the command ended.
  [[nodiscard]] virtual bool is_interrupted() const = 0;
  virtual protocol::Outcome finish(protocol::Usage& usage) = 0;
};

}  // namespace cordon::supervisor
