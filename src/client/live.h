// The client side of a running sandbox's control socket, which other `cordon` commands use.
#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "confine/started_guest.h"
#include "protocol/control.h"
#include "protocol/streams.h"
#include "state/sandbox_directory.h"
#include "supervisor/incidents.h"
#include "supervisor/session.h"
#include "supervisor/terminal.h"
#include "workspace/ledger.h"

namespace cordon::client {

struct ExecRequest {
  std::vector<std::string> command;
  std::string directory;
  std::vector<std::string> variables;  // NAME=VALUE, added to the sandbox's environment
  supervisor::TerminalChoice terminal = supervisor::TerminalChoice::automatic;
  std::string user;                    // USER[:GROUP]; empty for the sandbox's own
  bool prefers_image_workdir = false;  // to `directory`, which the user has not named
};

struct ExecResult {
  protocol::Outcome outcome;
  supervisor::Incidents incidents;  // of the whole sandbox, while the command ran
  uint32_t pid = 0;
  bool has_detached = false;
};

// Thrown when the supervisor does not reply in time, because it is suspended or too busy.
class NoAnswer : public Error {
 public:
  using Error::Error;
};

// One connection to a supervisor. At most one command may be started over it.
class LiveSandbox {
 public:
  struct ConnectOptions {
    std::chrono::milliseconds timeout = std::chrono::seconds(30);  // for each answer
    bool wakes = false;  // sends SIGCONT, in case the supervisor is suspended
    // Only for callers that use nothing but `status`, `stop` and `await_end`, whose messages are
    // the same in every release.
    bool accepts_any_release = false;
  };

  // Returns null if the sandbox is not running.
  static std::unique_ptr<LiveSandbox> reach(const state::SandboxDirectory& directory,
                                            ConnectOptions connect_options);
  LiveSandbox(Fd socket, std::string name, std::chrono::milliseconds timeout);

  // Whether `cordon create` started the sandbox, rather than `cordon run`.
  [[nodiscard]] bool is_detached() const { return welcome_.is_detached; }
  [[nodiscard]] bool is_for_copy() const { return welcome_.is_for_copy; }
  // Becomes readable when the sandbox stops, if nothing has been asked.
  [[nodiscard]] FdRef socket() const { return channel_.socket(); }
  [[nodiscard]] bool is_of_this_release() const {
    return channel_.version() == protocol::kChannelVersion;
  }
  // The supervisor's pid. It tells one run of a sandbox from the next, which someone else may have
  // started with another policy.
  [[nodiscard]] uint32_t supervisor() const;
  // The working directory for a command whose caller is in `current_directory`.
  [[nodiscard]] std::string workdir(const std::string& current_directory) const;

  // Sets the user of a command that names none.
  void act_as(std::string user) { user_ = std::move(user); }
  // Runs a command on this process's standard descriptors, and waits for it to end.
  ExecResult exec(const ExecRequest& request, const workspace::Notify& notify);
  // Connects this process's terminal to the sandbox's shared one, until the command ends or the
  // user detaches.
  ExecResult attach(supervisor::Session::Role role, const workspace::Notify& notify);
  // Starts a command without input or output, and returns once it is running.
  ExecResult exec_detached(const ExecRequest& request);
  // Runs a command from `input` to `output`, either of which may be empty. `errors` receives the
  // first 8 KiB of its standard error.
  protocol::Outcome exec_between(const ExecRequest& request, Fd input, Fd output,
                                 std::string& errors);

  reply::Status status(bool with_usage);
  reply::Usage usage();
  reply::WholePolicy policy();
  reply::Places places();
  // Returns notices for the user.
  std::vector<std::string> allow(const std::string& rule);
  // `port` is written as for --publish.
  protocol::PublishedPort publish(const std::string& port);
  std::vector<protocol::PublishedPort> published();
  // Returns a connection to that port inside, which reads EOF at once if nothing listens there.
  Fd connect(uint16_t port);
  void decide(const control_request::Decide& decision);
  void narrow(const control_request::Narrow& narrowing);
  // Returns once the guest has sent the signals.
  void freeze(bool is_frozen);
  // See control_request::Hold, and the two after it.
  reply::LiveView hold(confine::Overlays& overlays);
  void pause(bool is_paused);
  void announce(const std::vector<std::string>& paths);
  // Makes the sandbox stop when this connection closes, for whatever reason.
  void tie();
  // See control_request::Take.
  void take();
  // See control_request::Retire. Returns once the supervisor has ended.
  void retire(bool keeps_spares);
  // `stop` does not wait, so that many sandboxes can stop in parallel. After `await_end`, the
  // supervisor has released the sandbox's lock.
  void stop(std::chrono::milliseconds grace);
  void await_end();

 private:
  friend class Job;

  // What the supervisor has said while a command runs.
  struct News {
    std::optional<std::string> answer;  // to the last request: its error, or empty
    std::vector<std::string> alerts;
    std::optional<protocol::Outcome> ending;
  };
  News take_news(supervisor::Incidents& incidents);

  void handle(const message::Control& control);
  void handle(const protocol::StreamMessage& message);
  void handle(const protocol::CommandEvent& event);
  void send_request(const protocol::ControlRequest& request) {
    channel_.send(protocol::as_message(request));
  }
  [[nodiscard]] message::Spawn request_for(const ExecRequest& request) const;
  ExecResult run_session(const ExecRequest& request, supervisor::Session::Role role,
                         const workspace::Notify& notify);
  void serve_until(const std::function<bool(Poller&)>& is_done);
  template <typename Wanted>
  Wanted await();

  std::string name_;
  std::string user_;
  std::chrono::milliseconds timeout_;
  protocol::Channel channel_;
  protocol::Streams streams_;
  reply::Welcome welcome_;
  std::deque<protocol::Reply> replies_;
  std::function<void(const protocol::CommandEvent&)> on_event_;
  std::function<void(const protocol::StreamMessage&)> on_stream_;  // if set, replaces `streams_`
};

}  // namespace cordon::client
