// Runs the user's client programs, such as ssh and kubectl. Each gets the user's environment and a
// new session without a controlling terminal. No local shell is involved.
#pragma once

#include <chrono>

#include "backend/engine/container.h"
#include "sys/interrupts.h"

namespace cordon::remote {

class Tool {
 public:
  // In `env_changes`, NAME=VALUE sets a variable and NAME alone unsets it.
  explicit Tool(const Argv& argv, const Argv& env_changes = {});

  // `read_line` returns nullopt at EOF. Both throw with ETIMEDOUT at the deadline.
  std::optional<std::string> read_line(Clock::time_point deadline);
  std::string read_rest(Clock::time_point deadline);
  // Returns silently if the tool has exited.
  void write(std::string_view bytes, Clock::time_point deadline);
  void end_input();

  // Waits up to `timeout` for the tool to exit, and then kills it. Returns whether it succeeded.
  bool finish(std::chrono::milliseconds timeout = std::chrono::seconds(5));
  // Sends SIGINT, as Ctrl-C would, so that the tool can undo partial work.
  void cancel();
  [[nodiscard]] const std::string& name() const { return name_; }
  // The end of what the tool has written to stderr.
  [[nodiscard]] std::string stderr_text() const;
  [[nodiscard]] std::string last_error_line() const { return error_line(stderr_text()); }

  // The socket that is the tool's stdin and stdout. Nothing has been read ahead from it.
  Fd take_socket() { return std::move(socket_); }
  // For cleanup commands, which must run even after an interrupt.
  void ignore_interrupts() { is_interruptible_ = false; }

 private:
  void await(short events, Clock::time_point deadline) const;

  std::string name_;
  Fd socket_;
  Fd stderr_;
  Process process_;
  bool is_interruptible_ = true;
};

struct ToolInput {
  Argv argv;
  Argv env_changes;
  std::string input;
  std::chrono::seconds timeout = std::chrono::minutes(2);
  bool is_cleanup = false;
};

struct ToolOutput {
  bool has_succeeded = false;
  std::string output;
  std::string stderr_text;
};

ToolOutput call_tool(const ToolInput& call);

// A backend's option; empty if it is not given.
std::string option_of(const plan::Plan& plan, const std::string& key);
// Like `option_of`, but throws if the option is missing, with `example` in the message.
std::string need_option(const plan::Plan& plan, const std::string& key, std::string_view example);
// How long a new machine or Pod may take to come up.
std::chrono::milliseconds start_timeout(const plan::Plan& plan);
// An option that names a file, as an absolute path. Throws if the file is not readable.
std::string path_option(const plan::Plan& plan, const std::string& key);

}  // namespace cordon::remote
