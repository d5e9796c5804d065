#include "remote/agent/agent.h"

#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "confine/jail.h"
#include "limits/watchdog.h"
#include "protocol/channel.h"
#include "remote/agent/container_pair.h"
#include "remote/agent/file_syncer.h"
#include "remote/remote_connection.h"
#include "runtime/launch.h"
#include "sys/debug_log.h"
#include "sys/packets.h"
#include "sys/signals.h"

namespace cordon::remote {
namespace {

using namespace std::chrono_literals;

class Agent {
 public:
  explicit Agent(std::string base) : base_(std::move(base)) {}

  void run() {
    try {
      wait_until([this] { return spec_.has_value(); });
      sandbox_.emplace(base_, *spec_, [this] { wait_until([] { return false; }, 100ms); });
      if (spec_->side == protocol::RemoteKind::containers) listener_ = listen_for_guest();
      deliver();
      launch();
      supervise();
    } catch (const Error& error) {
      connection_.send(remote_message::Terminated{{.message = error.what()}});
    }
    connection_.precede_channel_data(nullptr);  // it refers to the watchdog
    guest_.end();
    debug("the sandbox has ended");
    send_debug_lines();
    connection_.send(remote_message::Ended());
    // The host now does its final fetch, and then closes the connection.
    while (!connection_.is_lost() && !is_signalled_) poll_once(std::nullopt);
    syncer_.process.end();
    if (sandbox_) sandbox_->clean_up(has_run_);
  }

 private:
  void handle(remote_message::SandboxSpec spec) {
    if (spec_) return;
    if (spec.is_debugging) debug_lines_ = open_debug_log();
    spec_ = std::move(spec);
  }
  void handle(remote_message::End /*end*/) { is_ending_ = true; }

  void poll_once(std::optional<Clock::time_point> deadline, Poller poller = {}) {
    poller.watch(signals_.fd(), POLLIN, [this] { is_signalled_ = signals_.next().has_value(); });
    if (syncer_.reports) poller.watch(syncer_.reports, POLLIN, [this] { read_syncer_report(); });
    if (debug_lines_) poller.watch(debug_lines_, POLLIN, [this] { send_debug_lines(); });
    connection_.wait(poller, deadline);
  }

  void send_debug_lines() {
    while (std::optional<Packet> line = debug_lines_ ? receive_packet(debug_lines_) : std::nullopt)
      connection_.send(remote_message::Log{std::move(line->bytes)});
  }

  void read_syncer_report() {
    const std::optional<Packet> packet = receive_packet(syncer_.reports);
    if (!packet) return;
    if (packet->bytes.empty()) syncer_.reports.close();
    is_delivered_ |= packet->bytes == kDelivered;
    if (packet->bytes == kDelivered) return;
    is_ending_ = true;
    if (!packet->bytes.empty())
      connection_.send(remote_message::Terminated{{.message = packet->bytes}});
  }

  [[nodiscard]] bool must_end() const {
    return is_ending_ || is_signalled_ || connection_.is_lost();
  }

  void wait_until(const std::function<bool()>& is_done,
                  std::optional<Clock::duration> timeout = std::nullopt, FdRef awaited = -1) {
    const auto deadline = timeout ? std::optional(Clock::now() + *timeout) : std::nullopt;
    while (!is_done() && (!deadline || Clock::now() < *deadline)) {
      if (must_end()) fail("the start was cancelled");
      Poller poller;
      if (awaited.get() >= 0) poller.watch(awaited, POLLIN, [] {});
      poll_once(deadline, std::move(poller));
    }
  }

  void deliver() {
    syncer_ = start_file_syncer(*sandbox_);
    connection_.attach(remote_message::MuxStream::files, std::move(syncer_.stream));
    wait_until([this] { return is_delivered_; });
    debug("the files are in place in {}", base_);
  }

  // Returns the guest that has connected from the sandbox's container.
  confine::StartedGuest await_container(const plan::Plan& plan) {
    const auto has_connected = [&] { return wait_readable(listener_, {}); };
    wait_until(has_connected, 2min, listener_);
    if (!has_connected()) fail("the sandbox's container did not start");
    return accept_guest(std::move(listener_), plan);
  }

  void launch() {
    connection_.send(remote_message::Delivered());
    const bool is_jail = spec_->side == protocol::RemoteKind::jail;
    plan::Facts& facts = sandbox_->facts();
    if (!is_jail && !can_intercept_connects()) facts.listener_is_taken = true;
    const auto plan = [this](const plan::Facts& known) {
      // There is no other backend to fall back on.
      if (!known.refused_backends.empty()) throw Error(known.refused_backends.front().second);
      return sandbox_->plan();
    };
    const auto start = [&](const plan::Plan& planned, const confine::JoinCgroups& join_cgroups) {
      return is_jail ? confine::start_in_jail(planned, join_cgroups) : await_container(planned);
    };
    launched_ = runtime::launch_sandbox(sandbox_->policy(), facts, plan(facts), {plan, start});
    if (!is_jail) confine_container_guest(guest_, *launched_.plan, *spec_);
  }

  void supervise() {
    const plan::Plan& plan = *launched_.plan;
    limits::Watchdog watchdog(plan, guest_, launched_.cgroups->oom_monitor());
    watchdog.await_watchers();
    std::vector<std::string> caveats = plan.caveats;
    if (spec_->side != protocol::RemoteKind::jail && spec_->filter.intercept_connects &&
        !plan.filter.intercept_connects)
      caveats.emplace_back(
          "the runtime keeps Cordon from intercepting connect(), so only clients that use the "
          "proxy variables reach literal addresses and wide port ranges");
    const auto enforcer = [](const std::optional<plan::Limit>& limit) {
      return limit ? limit->enforcer : protocol::Enforcer::engine;
    };
    connection_.send(remote_message::Running{enforcer(plan.limits.memory),
                                             enforcer(plan.limits.cpus), enforcer(plan.limits.pids),
                                             plan.filter.intercept_connects, caveats});
    has_run_ = true;
    connection_.attach(remote_message::MuxStream::channel, std::move(guest_.channel));
    relay(watchdog);
    const bool was_ended_elsewhere =
        spec_->side != protocol::RemoteKind::jail && exits_with_failure();
    guest_.process.end();
    if (const std::optional<protocol::Outcome> final_reason = watchdog.final_reason()) {
      connection_.send(remote_message::Terminated{*final_reason});
    } else if (was_ended_elsewhere) {
      connection_.send(
          remote_message::Terminated{{.message = "the sandbox's container was stopped"}});
    }
  }

  bool exits_with_failure() {
    if (!wait_readable(guest_.process.pidfd(), 1s)) return false;
    const int status = guest_.process.wait();
    return WIFEXITED(status) && WEXITSTATUS(status) != 0;
  }

  // The watchdog's termination reason or kill is sent before the exit that it causes. On shutdown,
  // the guest gets two seconds to kill its commands and report them.
  void relay(limits::Watchdog& watchdog) {
    std::optional<Clock::time_point> kill_deadline;
    const auto report_kills = [this, &watchdog, sent = uint64_t{0}]() mutable {
      const uint64_t total = watchdog.memory_kills();
      if (total > std::exchange(sent, total)) connection_.send(remote_message::MemoryKills{total});
    };
    if (spec_->outlives_memory_limit) connection_.precede_channel_data(report_kills);
    for (bool has_reported = false;
         connection_.is_open(remote_message::MuxStream::channel) && !connection_.is_lost();) {
      if (must_end() && !kill_deadline) {
        guest_.process.signal(protocol::kGuestEndSignal);
        kill_deadline = Clock::now() + 2s;
      }
      if (kill_deadline && Clock::now() >= *kill_deadline) return;
      Poller poller;
      watchdog.watch(poller);
      if (!has_reported && watchdog.report_fd().get() >= 0) {
        poller.watch(watchdog.report_fd(), POLLIN, [&] {
          has_reported = true;
          if (const auto termination_reason = watchdog.termination_reason())
            connection_.send(remote_message::Terminated{*termination_reason});
        });
      }
      poll_once(kill_deadline, std::move(poller));
    }
  }

  std::string base_;
  SignalQueue signals_{{SIGHUP, SIGINT, SIGTERM}};
  RemoteConnection connection_{
      duplicate(STDIN_FILENO), duplicate(STDOUT_FILENO), protocol::kMaxFrameSize,
      RemoteConnection::handler_for<protocol::ProxyToAgent>(
          [this](auto&& each) { this->handle(std::forward<decltype(each)>(each)); })};
  std::optional<remote_message::SandboxSpec> spec_;
  std::optional<RemoteSandbox> sandbox_;
  Fd debug_lines_;
  Fd listener_;
  FileSyncer syncer_;
  runtime::LaunchedSandbox launched_;
  confine::StartedGuest& guest_ = launched_.guest;
  bool is_delivered_ = false;
  bool has_run_ = false;
  bool is_ending_ = false;
  bool is_signalled_ = false;
};

}  // namespace

void serve(const std::string& base) {
  set_ignored(SIGPIPE, true);
  const std::string boot = read_file(kCurrentDirectory, "/proc/sys/kernel/random/boot_id");
  write_all(STDOUT_FILENO, fmt::format("{}ready {}\n", protocol::kAgentLinePrefix, trim(boot)),
            "the greeting");
  Agent agent(base);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) silence_fd(fd);
  agent.run();
  expire(base);
}

}  // namespace cordon::remote
