// A running sandbox, as its owner's other commands reach it.
#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "protocol/streams.h"
#include "state/sandbox_folder.h"
#include "protocol/control.h"
#include "supervisor/incidents.h"
#include "supervisor/terminal.h"
#include "workspace/ledger.h"

namespace cordon {

struct ExecRequest {
  std::vector<std::string> command;
  std::string folder;
  std::vector<std::string> variables;  // NAME=VALUE, beside the sandbox's own
  TerminalChoice terminal = TerminalChoice::automatic;
};

struct ExecResult {
  Outcome outcome;
  Incidents incidents;  // of the whole sandbox, while the command ran
  uint32_t pid = 0;
};

// Its supervisor is suspended, or too busy.
class NoAnswer : public Error {
 public:
  using Error::Error;
};

// One connection, over which one command at most may be started.
class LiveSandbox {
 public:
  struct Approach {
    std::chrono::milliseconds patience = std::chrono::seconds(30);  // for each answer
    bool wakes = false;  // a supervisor that is suspended
    // For `status`, `stop` and `await_end` alone, which are the same in every release.
    bool accepts_any_release = false;
  };

  // Nothing if it is not running.
  static std::unique_ptr<LiveSandbox> reach(const SandboxFolder& folder, Approach approach);
  LiveSandbox(Fd socket, std::string name, std::chrono::milliseconds patience);

  // Whether `create` started it, and not `run`.
  [[nodiscard]] bool is_detached() const { return welcome_.is_detached; }
  [[nodiscard]] bool is_for_copy() const { return welcome_.is_for_copy; }
  [[nodiscard]] bool is_of_this_release() const { return channel_.version() == kChannelVersion; }
  // Tells one run of a sandbox from the next, which may be another's, with another policy.
  [[nodiscard]] uint32_t supervisor() const;
  // Where a command starts whose caller is in `current_folder`.
  [[nodiscard]] std::string workdir(const std::string& current_folder) const;

  // On this process's standard descriptors, until it is over.
  ExecResult exec(const ExecRequest& request, const Notify& notify);
  // With no input and no output. Returns once it runs.
  ExecResult exec_detached(const ExecRequest& request);
  // Either descriptor may be empty. `errors` gets the start of its standard error.
  Outcome exec_between(const ExecRequest& request, Fd input, Fd output, std::string& errors);

  reply::Status status(bool with_usage);
  reply::WholePolicy policy();
  // Returns remarks for the user.
  std::vector<std::string> allow(const std::string& rule);
  void decide(const order::Decide& decision);
  void narrow(const order::Narrow& narrowing);
  // Returns once the guest has sent the signals.
  void freeze(bool is_frozen);
  // The sandbox stops when this connection ends, however that comes about.
  void tie();
  // `stop` only asks, so that many can end at once. After `await_end` the sandbox is free.
  void stop(std::chrono::milliseconds grace);
  void await_end();

 private:
  friend class Job;

  void handle(Message& message);
  [[nodiscard]] message::Spawn request_for(const ExecRequest& request) const;
  void serve_until(const std::function<bool(Poller&)>& is_done);
  template <typename Wanted>
  Wanted await();

  std::string name_;
  std::chrono::milliseconds patience_;
  Channel channel_;
  Streams streams_;
  reply::Welcome welcome_;
  std::deque<Reply> replies_;
  std::function<void(const Message&)> on_message_;
  bool has_job_ = false;  // which takes the streams' messages too
};

}  // namespace cordon
