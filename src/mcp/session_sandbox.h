// The sandbox of one MCP session. It starts when a tool needs it, and again after a stop.
#pragma once

#include <mutex>
#include <thread>

#include "client/fork_server.h"
#include "client/job.h"
#include "mcp/excerpt.h"

namespace cordon::mcp {

// A running command, and a thread that collects the start and the end of its output.
class CapturedCommand {
 public:
  struct State {
    Excerpt output;
    Excerpt errors;
    std::optional<protocol::Outcome> outcome;  // none while it runs
    bool is_timed_out = false;
    supervisor::Incidents incidents;
  };

  CapturedCommand(std::unique_ptr<client::LiveSandbox> live, const client::Job::Request& request,
                  std::string input, std::optional<std::chrono::seconds> timeout,
                  const client::Tick& tick);
  CapturedCommand(const CapturedCommand&) = delete;
  CapturedCommand& operator=(const CapturedCommand&) = delete;
  ~CapturedCommand();

  // Returns whether the command has ended.
  bool wait_for(std::chrono::milliseconds timeout);
  void kill() { job_.signal(SIGKILL); }
  [[nodiscard]] uint64_t bytes();
  // Returns the command's state, with only the output since the last call.
  State take();

 private:
  void collect_output(const std::string& input, std::optional<Clock::time_point> deadline);

  client::Job job_;
  std::mutex mutex_;
  std::condition_variable ended_;
  State state_;
  std::atomic<bool> is_dropped_ = false;
  std::thread reader_thread_;
};

class SessionSandbox {
 public:
  struct Terms {
    std::string name;  // if empty, the sandbox is the one that the policy's run request selects
    fork_request::End::Removes removes = fork_request::End::Removes::never;
    std::string policy;           // its name at the fork server
    std::function<void()> admit;  // if set, called before each start, which it refuses by throwing
    std::function<void()> on_first_start;
  };

  SessionSandbox(const client::ForkServer& fork_server, Terms terms)
      : fork_server_(fork_server), terms_(std::move(terms)), started_{{terms_.name}} {}

  protocol::Started started();
  std::unique_ptr<client::LiveSandbox> reach();
  // Resolves `path` against the commands' working directory, or a leading "~" against the home.
  std::string absolute(const std::string& path);

  // Both stop the sandbox, and keep other calls from restarting it until they are done.
  std::string checkpoint(const std::string& label);
  void rollback(const std::string& label);
  [[nodiscard]] const client::ForkServer& fork_server() const { return fork_server_; }
  [[nodiscard]] const std::string& policy() const { return terms_.policy; }
  // What the sandbox's policy says of a path or a host.
  protocol::Reason why(const std::string& subject) {
    return fork_server_.ask(fork_request::Why{started().run, subject, terms_.policy});
  }

  // Makes room for one more background command by dropping the oldest that has ended. Throws if all
  // of them are still running.
  void check_room();
  uint32_t keep(std::shared_ptr<CapturedCommand> command);
  std::shared_ptr<CapturedCommand> background_command(uint32_t id);

  void note(const supervisor::Incidents& incidents);
  std::vector<protocol::Incident> incidents();

  // Stops the sandbox until a tool needs it again.
  void suspend();
  // Returns true once after each start that follows a suspension.
  bool take_resumption() { return has_resumed_.exchange(false); }
  // Stops the sandbox for good. Returns its name if it was not removed.
  std::optional<std::string> close();

  // These three do not wait for a start or a stop.
  [[nodiscard]] bool has_started() const { return has_started_; }
  [[nodiscard]] bool is_closed() const { return is_closed_; }
  [[nodiscard]] bool has_running_commands();

  [[nodiscard]] std::mutex& editing() { return editing_; }

 private:
  void start();
  void stop();

  const client::ForkServer& fork_server_;
  const Terms terms_;
  std::mutex lifecycle_mutex_;  // held to change the next seven members
  protocol::Started started_;
  std::optional<Clock::time_point> first_start_;
  std::unique_ptr<client::LiveSandbox> tie_;
  std::atomic<bool> has_started_ = false;
  std::atomic<bool> is_closed_ = false;
  bool is_suspended_ = false;
  std::atomic<bool> has_resumed_ = false;

  std::mutex editing_;
  std::mutex mutex_;
  std::map<uint32_t, std::shared_ptr<CapturedCommand>> background_;
  uint32_t last_id_ = 0;
  std::vector<protocol::Incident> incidents_;
};

}  // namespace cordon::mcp
