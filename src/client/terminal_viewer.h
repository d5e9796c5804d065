// A program's view of a sandbox's shared terminal: that of `run --detach`, or of an interactive
// agent. It needs no terminal of its own.
#pragma once

#include <optional>
#include <string>

#include "client/job.h"

namespace cordon::client {

// One thread may read while others write and resize. Destroying a viewer only detaches it, and one
// that does not read never blocks the command.
class TerminalViewer {
 public:
  // `size` is that of the viewer's screen. Throws an Error with the code EINVAL, and a message for
  // the user, if the sandbox has no shared terminal.
  TerminalViewer(std::unique_ptr<LiveSandbox> live, WindowSize size, const Tick& tick)
      : job_(std::move(live), {.command = {"attach"}, .terminal = size, .attaches = true}, tick) {}

  // Bytes for a terminal emulator, all of them the sandbox's choice: first the recent output and
  // the screen, then live output. Returns nullopt once the command has ended.
  std::optional<std::string> read(const Tick& tick) {
    std::optional<Job::Output> output = job_.read(tick);
    return output ? std::optional(std::move(output->bytes)) : std::nullopt;
  }
  // Keys, and the emulator's answers to queries. Returns false once the command has ended.
  bool write(std::string_view keys, const Tick& tick) { return job_.write(keys, tick); }
  // The terminal has the size of the viewer that last attached, typed or resized. The others get
  // repaints that fit their own.
  void resize(WindowSize size) { job_.resize(size); }
  // Final once `read` has returned nullopt.
  [[nodiscard]] protocol::Outcome outcome() { return job_.outcome(); }

 private:
  Job job_;
};

}  // namespace cordon::client
