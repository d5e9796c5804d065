// The client's side of one command: what has become of it, by the guest's reports. `run`, `exec`,
// `cp`, a Job and the supervisor's own commands all use it.
#pragma once

#include <optional>
#include <string>

#include "protocol/outcome.h"
#include "protocol/streams.h"

namespace cordon::protocol {

class CommandClient {
 public:
  explicit CommandClient(const message::Spawn& request)
      : id_(request.command), program_(request.arguments.at(0)) {}

  // Connects the command's standard input, output and error to these descriptors, or to /dev/null
  // where one is empty.
  void wire(Streams& streams, message::Spawn& request, Fd input, Fd output, Fd errors) const;

  // Ignores an event about another command.
  void handle(const CommandEvent& event);
  // Records why the whole sandbox is ending, which then explains the command's end.
  void set_sandbox_outcome(Outcome outcome) { sandbox_outcome_ = std::move(outcome); }

  [[nodiscard]] CommandId id() const { return id_; }
  [[nodiscard]] StreamId stream(Port port) const { return stream_id(id_, port); }
  // Inside the sandbox. Empty until the command has started.
  [[nodiscard]] std::optional<uint32_t> pid() const { return pid_; }
  [[nodiscard]] const std::optional<message::Exited>& exited() const { return exited_; }
  [[nodiscard]] const std::optional<message::SpawnFailed>& failure() const { return failure_; }
  [[nodiscard]] bool has_failed_to_start() const { return failure_.has_value(); }
  [[nodiscard]] bool has_ended() const { return exited_ || failure_; }
  [[nodiscard]] bool was_killed() const { return exited_ && exited_->signal != 0; }
  // Why the sandbox has ended, if that and not the command itself has ended the command. Call it
  // once the command has ended or the connection is lost.
  [[nodiscard]] std::optional<std::string> cut_short_by() const;
  void add_usage(Usage& usage) const;
  // Whether `streams` still has some of the command's output to deliver.
  [[nodiscard]] bool has_output_pending(const Streams& streams) const;

  // An error if the command has not ended, as the connection must then have been lost.
  [[nodiscard]] Outcome outcome() const;

 private:
  CommandId id_;
  std::string program_;
  std::optional<uint32_t> pid_;
  std::optional<message::Exited> exited_;
  std::optional<message::SpawnFailed> failure_;
  std::optional<Outcome> sandbox_outcome_;
};

}  // namespace cordon::protocol
