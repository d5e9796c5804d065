#include "supervisor/supervisor.h"

#include <unistd.h>

#include "plan/memory_limit.h"
#include "protocol/container_engine.h"
#include "sys/debug_log.h"
#include "sys/interrupts.h"
#include "sys/subprocess.h"

namespace cordon::supervisor {

using std::chrono::milliseconds;
using std::chrono::seconds;

// How long uploads get after the sandbox ends, before the gateway has reported any progress.
constexpr seconds kFirstUploadWait(2);

Supervisor::Supervisor(const Parts& parts)
    : parts_(parts),
      channel_(std::move(parts.guest.channel), protocol::Channel::Peer::hostile,
               protocol::Channel::handler_for<protocol::GuestToSupervisor>(
                   [this](auto&& each) { this->handle(std::forward<decltype(each)>(each)); })),
      streams_(channel_),
      commands_(parts.plan, channel_, parts.log,
                [this](protocol::CommandId id) {
                  parts_.follower.catch_up();
                  count_memory_kills();
                  memory_kills_.note_start(id);
                }),
      control_server_(parts.directory,
                      {.is_detached = parts.plan.is_detached,
                       .passes_descriptors = parts.guest.passes_descriptors,
                       .uid = parts.plan.outside.uid,
                       .gid = parts.plan.outside.gid,
                       .workdir = parts.plan.workdir,
                       .follows_within = parts.plan.has_fixed_workdir ? "" : parts.plan.workspace,
                       .is_for_copy = parts.is_for_copy},
                      {parts.plan.workspace, parts.plan.inside_path(parts.plan.home_inside)},
                      channel_, commands_, parts.network, parts.follower) {
  if (is_debugging()) channel_.send(message::EnableLog());
  parts.follower.relay_to([this](const message::Touch& touch) { channel_.send(touch); });
  // A VM's root could ignore the guest's own pause.
  if (parts.plan.has_vm_root)
    control_server_.also_pause_with([this](bool is_on) { parts_.guest.monitor->freeze(is_on); });
  parts.network.open(parts.plan, channel_, parts.guest.passes_descriptors ? nullptr : &streams_,
                     parts.log,
                     {[this](const protocol::Incident& each) {
                        control_server_.broadcast_once(with_git_hint(each));
                      },
                      [this](const std::string& text) { alert(text); }, parts.notify});
}

void Supervisor::wait_in_pool(std::function<void()> on_taken) {
  control_server_.wait_in_pool([this, on_taken = std::move(on_taken)] {
    if (is_stopping_ || channel_.is_closed()) fail("the sandbox is ending");
    on_taken();
    started_ = Clock::now();
  });
}

void Supervisor::alert(const std::string& text) {
  if (shared_ == nullptr) ring_terminal(text, parts_.notify);
  control_server_.broadcast(reply::Alert{text});
}

std::optional<std::string> Supervisor::run_internal(std::vector<std::string> arguments,
                                                    const std::string& directory,
                                                    std::string_view input, milliseconds timeout) {
  constexpr off_t kMaxAnswerBytes = 16 << 20;
  message::Spawn request{commands_.next_id(), std::move(arguments), commands_.environment({}),
                         directory};
  const protocol::CommandClient& command = internal_command_.emplace(request);
  const Fd output = make_memory_file();
  command.wire(streams_, request, make_memory_file(input), duplicate(output), {});
  channel_.send(request);

  const auto is_done = [&] {
    return (command.has_ended() || channel_.is_closed()) && !command.has_output_pending(streams_);
  };
  const Clock::time_point deadline = Clock::now() + timeout;
  while (!poll_once(is_done, deadline)) {
    if (Clock::now() < deadline && stat_of(output).st_size < kMaxAnswerBytes) continue;
    channel_.send(message::Signal{command.id(), SIGKILL, true});
    streams_.drop(command.stream(protocol::Port::output));
    return std::nullopt;
  }
  if (command.outcome().exit_code != 0) return std::nullopt;
  lseek(output.get(), 0, SEEK_SET);
  return read_all(output);
}

// This waits for the limits and the gateway, because containers of an earlier run may restart.
void Supervisor::start_container_engine() {
  constexpr off_t kMaxReasonBytes = 2000;
  message::Spawn request{commands_.next_id(),
                         {plan::kGuestPath, protocol::kGuestEngineArgument},
                         commands_.environment({}),
                         "/"};
  request.user.name = "0:0";
  const protocol::CommandClient& command = internal_command_.emplace(request);
  const Fd output = make_memory_file();
  command.wire(streams_, request, {}, duplicate(output), {});
  channel_.send(request);
  const auto is_done = [&] {
    return ((command.has_ended() || channel_.is_closed()) &&
            !command.has_output_pending(streams_)) ||
           stat_of(output).st_size > kMaxReasonBytes;
  };
  std::optional<Clock::time_point> notice_due = Clock::now() + seconds(3);
  while (!poll_once(is_done, Clock::now() + milliseconds(200))) {
    wait_or_interrupt(-1, 0, Clock::now());
    if (!notice_due || Clock::now() < *notice_due) continue;
    notice_due.reset();
    parts_.notify("waiting for the container engine to start");
  }
  const protocol::Outcome outcome = command.outcome();
  if (outcome.exit_code == 0 || is_stopping_ || parts_.watchdog.termination_reason()) return;
  lseek(output.get(), 0, SEEK_SET);
  const std::string said = read_all(output).substr(0, kMaxReasonBytes);
  fail("the container engine did not start: {}", said.empty() ? outcome.message : said);
}

void Supervisor::start(std::vector<std::string> arguments, TerminalChoice choice) {
  message::Spawn request{.command = commands_.next_id(),
                         .arguments = std::move(arguments),
                         .directory = parts_.plan.workdir};
  const plan::Plan& plan = parts_.plan;
  Session::Peer peer{parts_.guest.passes_descriptors,
                     parts_.plan.outside,
                     [this](bool is_paused) { parts_.network.pause(is_paused); },
                     {plan.name, plan.workspace, plan.inside_path(plan.home_inside)}};
  std::vector<Fd> passed;
  session_ = std::make_unique<Session>(channel_, streams_, parts_.signals, std::move(peer), request,
                                       choice, passed);
  spawn_main(std::move(request), std::move(passed));
}

const SharedTerminal& Supervisor::start_shared(std::vector<std::string> arguments,
                                               const SharedTerminal::Options& options) {
  message::Spawn request{.command = commands_.next_id(),
                         .arguments = std::move(arguments),
                         .directory = parts_.plan.workdir};
  auto terminal = std::make_unique<SharedTerminal>(channel_, streams_, request, options);
  shared_ = terminal.get();
  session_ = std::move(terminal);
  control_server_.share(*shared_);
  spawn_main(std::move(request), {});
  return *shared_;
}

void Supervisor::run_lifecycle(bool attaches) {
  is_setting_up_ = true;
  lifecycle_.start(attaches, [this](std::optional<Clock::time_point> deadline) {
    const auto is_ending = [this] { return is_stopping_ || channel_.is_closed(); };
    poll_once([&] { return is_ending() || lifecycle_.is_settled(); }, deadline);
    return !is_ending();
  });
  is_setting_up_ = false;
  if (is_stopping_)
    fail("the dev container's commands were interrupted; the next start runs them again");
}

void Supervisor::spawn_main(message::Spawn request, std::vector<Fd> passed) {
  started_ = Clock::now();
  turns_.note_main_command(request);
  commands_.spawn(std::move(request), std::move(passed), protocol::LiveCommand::Kind::main);
  parts_.log.commit();
  channel_.flush();
}

protocol::Outcome Supervisor::supervise(protocol::Usage& usage) {
  // A sandbox that outlives the first moments may idle for days, so release unused memory then.
  idle_.after(milliseconds(100));
  while (!poll_once([this] { return is_finished(); }, std::nullopt)) {
    if (control_server_.has_clients()) idle_.after(seconds(1));
  }
  usage.wall_seconds = std::chrono::duration<double>(Clock::now() - started_).count();
  if (final_usage_) {
    usage.cpu_seconds = static_cast<double>(final_usage_->cpu_microseconds) / 1e6;
    usage.largest_process_bytes = final_usage_->largest_process_bytes;
  }
  if (!session_)
    return is_stopping_
               ? protocol::Outcome{protocol::TerminationReason::exited, 0}
               : protocol::Outcome{.message = "the sandbox's first process died" + guest_failure()};
  protocol::Outcome outcome = session_->finish(usage);
  if (!session_->has_ended()) outcome.message += guest_failure();
  if (is_stopping_ && outcome.reason == protocol::TerminationReason::signaled)
    outcome.message = "stopped by `cordon stop`";
  return outcome;
}

// The wait for remaining output is bounded for a control client that does not read it, and for
// every reader once the sandbox has been told to stop.
bool Supervisor::is_finished() {
  if (session_ && !is_stopping_ ? !session_->is_over() : !channel_.is_closed()) return false;
  if (channel_.is_closed()) {
    if (count_memory_kills() && !is_stopping_ && guest_error_.empty())
      guest_error_ = limits::describe_memory_kill(parts_.plan);
    broadcast_ending();
  }
  const bool is_own_done = !session_ || session_->is_done();
  // What a command wrote to the network just before its end may still be on the channel.
  const bool is_carrying =
      !parts_.guest.passes_descriptors && (!channel_.is_closed() || parts_.network.is_carrying());
  if (is_own_done && !is_carrying &&
      (!control_server_.has_commands() || (channel_.is_closed() && control_server_.is_flushed())))
    return true;
  if (!is_own_done && !is_stopping_ && !parts_.watchdog.termination_reason()) return false;
  if (!drain_deadline_) {
    const seconds wait = is_carrying ? kFirstUploadWait : seconds(1);
    drain_deadline_ =
        Clock::now() + (parts_.plan.supervision.stops_by_message && !channel_.is_closed()
                            ? limits::kVmShutdownTimeout
                            : wait);
  }
  if (is_carrying) parts_.network.begin_finishing();
  end_due_ = is_carrying ? std::max(*drain_deadline_, upload_deadline()) : *drain_deadline_;
  return Clock::now() >= *end_due_;
}

// The time until which uploads delay the end. It is in the past if they do not.
Clock::time_point Supervisor::upload_deadline() {
  if ((session_ && session_->is_interrupted()) || parts_.watchdog.termination_reason()) return {};
  Clock::time_point deadline = parts_.network.uploading_until();
  if (const std::optional<plan::Limit>& timeout = parts_.plan.limits.timeout)
    deadline = std::min(deadline, started_ + milliseconds(timeout->value));
  return std::min(deadline, stop_deadline_.value_or(deadline));
}

Incidents Supervisor::close_network() {
  Network& network = parts_.network;
  network.release_guest();
  const Clock::time_point first = Clock::now() + kFirstUploadWait;
  while (network.has_gateway()) {
    Poller poller;
    network.watch(poller);
    if (session_) session_->watch(poller);
    watch_signals(poller);
    // `cordon stop` must still work during a long wait.
    if (Clock::now() >= first) control_server_.watch(poller);
    if (const auto grace = control_server_.take_stop()) stop(*grace, "stop");
    const Clock::time_point deadline = std::max(first, upload_deadline());
    if (Clock::now() >= deadline) break;
    poller.wait(deadline);
  }
  Incidents incidents = network.close();
  for (protocol::Incident& each : incidents.list) each = with_git_hint(std::move(each));
  return incidents;
}

protocol::Incident Supervisor::with_git_hint(protocol::Incident incident) const {
  const auto& hints = parts_.plan.git.hints;
  if (const auto hint = hints.find(incident.host); incident.is_denial && hint != hints.end())
    incident.why.reason += "; " + hint->second;
  return incident;
}

void Supervisor::watch_signals(Poller& poller) {
  if (!parts_.plan.is_detached && shared_ == nullptr && !is_setting_up_) return;
  poller.watch(parts_.signals.fd(), POLLIN, [this] {
    while (const std::optional<ReceivedSignal> received = parts_.signals.next()) {
      const int number = received->number;
      if (number == SIGTERM || number == SIGINT || number == SIGHUP) stop(kDefaultGrace, "signal");
    }
  });
}

bool Supervisor::poll_once(const std::function<bool()>& is_done,
                           std::optional<Clock::time_point> deadline) {
  Poller poller;
  if (const auto grace = control_server_.take_stop()) stop(*grace, "stop");
  escalate_stop();
  if (control_server_.take_attach()) lifecycle_.attach();
  lifecycle_.advance();
  // Gateway reports are handled before the guest's messages, so a denial precedes the exit it
  // caused.
  parts_.network.watch(poller);
  parts_.log.commit();
  git_proxy_.watch(poller);
  streams_.watch(poller);
  if (session_) session_->watch(poller);
  channel_.flush();
  control_server_.watch(poller);
  if (control_server_.has_stop()) deadline = Clock::now();
  if (parts_.is_for_copy && !is_stopping_ && !control_server_.has_clients()) {
    const Clock::time_point first_client_deadline = started_ + seconds(10);
    deadline = earliest(deadline, first_client_deadline);
    if (control_server_.had_client() || Clock::now() >= first_client_deadline) {
      control_server_.close();
      stop({}, "copy");
    }
  }
  if (is_done()) return true;
  turns_.watch(poller, commands_.count() > 0 && !parts_.is_for_copy);
  channel_.watch(poller);
  parts_.watchdog.watch(poller);
  parts_.follower.watch(poller, commands_.count() > 0);
  watch_signals(poller);
  deadline = earliest(deadline, turns_.due());
  for (const auto due :
       {parts_.follower.due(), stop_due_, end_due_, parts_.log.due(), parts_.network.due()})
    deadline = earliest(deadline, due);
  if (shared_ != nullptr) deadline = earliest(deadline, shared_->due());
  idle_.wait(poller, deadline);
  return false;
}

// Why the guest has gone, as the end of a sentence. Empty if that is not known.
std::string Supervisor::guest_failure() const {
  if (!guest_error_.empty()) return ": " + guest_error_;
  // Otherwise the process is a VM's jail or a proxy, and the monitor has the reason.
  const std::optional<int> status =
      parts_.guest.monitor ? std::nullopt : parts_.guest.process.peek_status(milliseconds(100));
  return status.value_or(0) != 0 ? ": cordon-guest " + describe_status(*status) : "";
}

void Supervisor::handle(const protocol::StreamMessage& message) {
  if (shared_ != nullptr && shared_->take(message)) return;
  if (!control_server_.route(message)) streams_.handle(message);
}

// Returns whether the memory limit has killed a process since the last call.
bool Supervisor::count_memory_kills(uint64_t reported_by_vm) {
  if (!plan::outlives_memory_limit(parts_.plan)) return false;
  if (!memory_kills_.note_total(reported_by_vm + parts_.watchdog.memory_kills())) return false;
  parts_.log.limit("memory", limits::describe_memory_kill(parts_.plan));
  return true;
}

void Supervisor::handle(protocol::CommandEvent event) {
  auto* const exited = std::get_if<message::Exited>(&event);
  if (exited != nullptr) {
    count_memory_kills(exited->oom_kills);
    exited->out_of_memory.clear();
    if (memory_kills_.note_exit(*exited))
      exited->out_of_memory = limits::describe_memory_kill(parts_.plan);
  }
  commands_.note(event);
  // The sandbox refuses commands once it is stopping.
  if (const auto* failure = std::get_if<message::SpawnFailed>(&event)) {
    memory_kills_.note_exit({.command = failure->command});
    broadcast_ending();
  }
  if (exited != nullptr) {
    if (exited->signal != 0 || exited->killed_with_sandbox) broadcast_ending();
    if (exited->killed_with_sandbox && !has_sent_ending_ && !is_stopping_)
      control_server_.broadcast(reply::Ending{{protocol::TerminationReason::signaled, 0,
                                               "killed, as the run that it had joined has ended"}});
  }
  if (control_server_.route(event)) return;
  if (internal_command_) internal_command_->handle(event);
  lifecycle_.handle(event);
  if (session_) session_->handle(event);
}

void Supervisor::handle(const message::Log& log) {
  debug_output_of("cordon-guest", log.text);
  if (log.is_fatal) guest_error_ = log.text.substr(0, 500);
}

void Supervisor::stop(milliseconds grace, std::string_view by) {
  stop_deadline_ = earliest(stop_deadline_, Clock::now() + grace);
  if (!has_killed_) stop_due_ = earliest(stop_due_, Clock::now() + grace);
  if (std::exchange(is_stopping_, true)) return;
  debug("stopping the sandbox ({})", by);
  parts_.log.stop(by);
  channel_.send(message::Shutdown());
}

// Escalates a stop. The guest gets a moment to kill and report its commands before it gets SIGKILL.
void Supervisor::escalate_stop() {
  const bool stops_by_message = parts_.plan.supervision.stops_by_message;
  if (stops_by_message && !has_killed_ && parts_.watchdog.has_report()) stop_due_ = Clock::now();
  if (!stop_due_ || Clock::now() < *stop_due_) return;
  if (stops_by_message && !has_killed_) {
    channel_.send(message::Shutdown{.kills = true});
  } else {
    parts_.guest.process.signal(has_killed_ ? SIGKILL : protocol::kGuestEndSignal);
  }
  stop_due_ = Clock::now() + (stops_by_message ? limits::kVmShutdownTimeout : seconds(1));
  if (std::exchange(has_killed_, true)) stop_due_.reset();
}

void Supervisor::broadcast_ending() {
  if (has_sent_ending_ || !control_server_.has_commands()) return;
  std::optional<protocol::Outcome> ending = parts_.watchdog.termination_reason();
  if (!ending && is_stopping_)
    ending = {protocol::TerminationReason::signaled, 0, "the sandbox was stopped"};
  if (!ending && !session_ && !guest_error_.empty())
    ending = {.message = "the sandbox's first process died: " + guest_error_};
  has_sent_ending_ = ending.has_value();
  if (ending) control_server_.broadcast(reply::Ending{*ending});
}

}  // namespace cordon::supervisor
