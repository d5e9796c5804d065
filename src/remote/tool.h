// The user's own programs for other machines, such as ssh and kubectl. They run out of the
// terminal's reach, with the user's environment, and no word goes through a shell here.
#pragma once

#include <chrono>

#include "backend/engine/container.h"

namespace cordon {

// SIGINT, SIGTERM or SIGHUP is pending, as the caller has blocked them.
class StartInterrupted : public Error {
 public:
  StartInterrupted() : Error("interrupted while the sandbox was being started") {}
};

// Waits until `fd` is ready for `events`. Returns false if the deadline comes first.
bool wait_or_interrupt(FdRef fd, short events, Clock::time_point deadline);

class Tool {
 public:
  // In `changes`, NAME=VALUE sets a variable and NAME alone takes it away.
  explicit Tool(const Words& words, const Words& changes = {});

  // Nothing at the end of its output. These throw if it is silent for too long.
  std::optional<std::string> read_line(Clock::time_point deadline);
  std::string read_rest(Clock::time_point deadline);
  // Stops without a word if the tool has gone.
  void write(std::string_view bytes, Clock::time_point deadline);
  void end_input();

  // Waits briefly for its end, and then kills it. Returns whether it succeeded.
  bool finish(std::chrono::milliseconds patience = std::chrono::seconds(5));
  // As Ctrl-C would, so that it can undo what it has half made.
  void call_off();
  [[nodiscard]] const std::string& name() const { return name_; }
  // What it has written to standard error.
  [[nodiscard]] std::string complaints() const;
  [[nodiscard]] std::string last_complaint() const { return last_words(complaints()); }

  // Its standard input and output, with nothing read ahead.
  Fd take_socket() { return std::move(socket_); }
  // For clearing up after an interrupt.
  void ignore_interrupts() { heeds_interrupts_ = false; }

 private:
  void await(short events, Clock::time_point deadline) const;

  std::string name_;
  Fd socket_;
  Fd complaints_;
  Process process_;
  bool heeds_interrupts_ = true;
};

struct ToolInput {
  Words words;
  Words changes;
  std::string input;
  std::chrono::seconds patience = std::chrono::minutes(2);
  bool is_clearing_up = false;
};

struct ToolOutput {
  bool has_succeeded = false;
  std::string output;
  std::string complaints;
};

ToolOutput call_tool(const ToolInput& call);

// A backend's option; empty if it is not given.
std::string option_of(const Plan& plan, const std::string& key);
// The same, but throws, and says what `example` it could be.
std::string need_option(const Plan& plan, const std::string& key, std::string_view example);
// How long a new machine or Pod may take to come up.
std::chrono::milliseconds start_patience(const Plan& plan);
// One that names a file, made absolute.
std::string path_option(const Plan& plan, const std::string& key);

}  // namespace cordon
