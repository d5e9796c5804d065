#include "protocol/command_client.h"

#include <algorithm>

#include "base/overloaded.h"

namespace cordon::protocol {

void CommandClient::wire(Streams& streams, message::Spawn& request, Fd input, Fd output,
                         Fd errors) const {
  const auto wiring_of = [](const Fd& fd) { return fd ? Wiring::stream : Wiring::null; };
  request.wiring = {wiring_of(input), wiring_of(output), wiring_of(errors)};
  if (input) streams.send_from(stream(Port::input), {std::move(input)});
  if (output) streams.receive_into(stream(Port::output), {std::move(output)});
  if (errors) streams.receive_into(stream(Port::errors), {std::move(errors)});
}

void CommandClient::handle(const CommandEvent& event) {
  if (command_of(event) != id_) return;
  std::visit(
      Overloaded{[this](const message::Started& started) { pid_ = pid_.value_or(started.pid); },
                 [](const message::Stopped& /*stopped*/) {},
                 [this](const message::Exited& exited) { exited_ = exited; },
                 [this](const message::SpawnFailed& failure) { failure_ = failure; }},
      event);
}

bool CommandClient::has_output_pending(const Streams& streams) const {
  return std::ranges::any_of(kOutputPorts,
                             [&](Port port) { return streams.is_receiving(stream(port)); });
}

void CommandClient::add_usage(Usage& usage) const {
  if (!exited_) return;
  usage.cpu_seconds = static_cast<double>(exited_->cpu_microseconds) / 1e6;
  usage.largest_process_bytes = exited_->largest_process_bytes;
}

// A command that is told of the sandbox's end may exit with any status.
std::optional<std::string> CommandClient::cut_short_by() const {
  const bool has_own_end = exited_ && !exited_->killed_with_sandbox && exited_->signal == 0;
  if (sandbox_outcome_ && !has_own_end) return sandbox_outcome_->message;
  if (!has_ended() || (exited_ && exited_->killed_with_sandbox))
    return "it ended before the command did";
  return std::nullopt;
}

Outcome CommandClient::outcome() const {
  Outcome own{.message = "the sandbox ended before its command did"};
  if (exited_) own = outcome_of(*exited_);
  if (failure_) own = outcome_of(*failure_, program_);
  if (!sandbox_outcome_ || own.reason == TerminationReason::exited) return own;
  if (sandbox_outcome_->reason != TerminationReason::signaled) return *sandbox_outcome_;
  own.message = sandbox_outcome_->message;
  return own;
}

}  // namespace cordon::protocol
