#include "supervisor/supervisor.h"

#include <unistd.h>

namespace cordon {

using std::chrono::milliseconds;
using std::chrono::seconds;

// How long uploads get after the sandbox ends, before the gateway has reported any progress.
constexpr seconds kFirstUploadWait(2);

Supervisor::Supervisor(const Parts& parts)
    : parts_(parts),
      channel_(std::move(parts.guest.channel), Channel::Peer::hostile,
               [this](Message& each) { handle(each); }),
      streams_(channel_),
      commands_(parts.plan, channel_, parts.log),
      control_server_(parts.directory,
                      {.is_detached = parts.plan.is_detached,
                       .passes_descriptors = parts.guest.passes_descriptors,
                       .uid = parts.plan.outside.uid,
                       .gid = parts.plan.outside.gid,
                       .workdir = parts.plan.workdir,
                       .follows_within = parts.plan.has_fixed_workdir ? "" : parts.plan.workspace,
                       .is_for_copy = parts.is_for_copy},
                      channel_, commands_, parts.network) {
  const auto alert = [this](const std::string& text) {
    ring_terminal(text, parts_.notify);
    control_server_.broadcast(reply::Alert{text});
  };
  parts.network.open(channel_, parts.guest.passes_descriptors ? nullptr : &streams_, parts.log,
                     {[this](const Incident& each) { control_server_.broadcast_once(each); }, alert,
                      parts.notify});
}

std::optional<std::string> Supervisor::run_internal(std::vector<std::string> arguments,
                                                    const std::string& directory,
                                                    std::string_view input, milliseconds timeout) {
  constexpr off_t kMaxAnswerBytes = 16 << 20;
  internal_command_ = {commands_.next_id()};
  const StreamId answer = stream_id(internal_command_.command, Port::output);
  const Fd output = make_memory_file();
  streams_.send_from(stream_id(internal_command_.command, Port::input), {make_memory_file(input)});
  streams_.receive_into(answer, {duplicate(output)});
  channel_.send(message::Spawn{internal_command_.command,
                               std::move(arguments),
                               commands_.environment({}),
                               directory,
                               {Wiring::stream, Wiring::stream, Wiring::null}});

  const auto is_done = [&] {
    return (internal_command_.has_succeeded || channel_.is_closed()) &&
           !streams_.is_receiving(answer);
  };
  const Clock::time_point deadline = Clock::now() + timeout;
  while (!poll_once(is_done, deadline)) {
    if (Clock::now() < deadline && stat_of(output).st_size < kMaxAnswerBytes) continue;
    channel_.send(message::Signal{internal_command_.command, SIGKILL, true});
    streams_.drop(answer);
    return std::nullopt;
  }
  if (internal_command_.has_succeeded != true) return std::nullopt;
  lseek(output.get(), 0, SEEK_SET);
  return read_all(output);
}

void Supervisor::start(std::vector<std::string> arguments, TerminalChoice choice) {
  started_ = Clock::now();
  message::Spawn request{.command = commands_.next_id(),
                         .arguments = std::move(arguments),
                         .directory = parts_.plan.workdir};
  session_.emplace(channel_, streams_, parts_.signals,
                   Session::Peer{parts_.guest.passes_descriptors, parts_.plan.outside,
                                 [this](bool is_paused) { parts_.network.pause(is_paused); }});
  std::vector<Fd> passed = session_->connect(request, choice);
  commands_.spawn(std::move(request), std::move(passed), LiveCommand::Kind::main);
  parts_.log.commit();
  channel_.flush();
}

Outcome Supervisor::supervise(Usage& usage) {
  // A sandbox that outlives the first moments may idle for days, so release unused memory then.
  idle_.after(milliseconds(100));
  while (!poll_once([this] { return is_finished(); }, std::nullopt)) {
    if (control_server_.has_clients()) idle_.after(seconds(1));
  }
  usage.wall_seconds = std::chrono::duration<double>(Clock::now() - started_).count();
  if (!session_)
    return is_stopping_ ? Outcome{Outcome::Kind::exited, 0}
                        : Outcome{.message = "the sandbox's first process died"};
  Outcome outcome = session_->finish(usage);
  if (is_stopping_ && outcome.kind == Outcome::Kind::signaled)
    outcome.message = "stopped by `cordon stop`";
  return outcome;
}

// The wait for remaining output is bounded for a control client that does not read it, and for
// every reader once the sandbox has been told to stop.
bool Supervisor::is_finished() {
  if (session_ && !is_stopping_ ? !session_->is_over() : !channel_.is_closed()) return false;
  if (channel_.is_closed()) broadcast_ending();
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
        Clock::now() + (is_vm_or_remote() && !channel_.is_closed() ? kVmShutdownTimeout : wait);
  }
  if (is_carrying) parts_.network.begin_finishing();
  end_due_ = is_carrying ? std::max(*drain_deadline_, upload_deadline()) : *drain_deadline_;
  return Clock::now() >= *end_due_;
}

// The time until which uploads delay the end. It is in the past if they do not.
Clock::time_point Supervisor::upload_deadline() {
  if ((session_ && session_->is_interrupted()) || parts_.watchdog.termination_reason()) return {};
  Clock::time_point deadline = parts_.network.uploading_until();
  if (const std::optional<Limit>& timeout = parts_.plan.limits.timeout)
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
  return network.close();
}

void Supervisor::watch_signals(Poller& poller) {
  if (!parts_.plan.is_detached) return;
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
  // Gateway reports are handled before the guest's messages, so a denial precedes the exit it
  // caused.
  parts_.network.watch(poller);
  parts_.log.commit();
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
  channel_.watch(poller);
  parts_.watchdog.watch(poller);
  watch_signals(poller);
  for (const auto due : {stop_due_, end_due_, parts_.log.due(), parts_.network.due()})
    deadline = earliest(deadline, due);
  idle_.wait(poller, deadline);
  return false;
}

void Supervisor::handle(Message& message) {
  commands_.note(message);
  const auto* exited = std::get_if<message::Exited>(&message);
  const bool has_ended = exited != nullptr || std::holds_alternative<message::SpawnFailed>(message);
  if (exited != nullptr && exited->signal != 0) broadcast_ending();
  if (exited != nullptr && exited->killed_with_sandbox && !has_sent_ending_ && !is_stopping_)
    control_server_.broadcast(reply::Ending{
        {Outcome::Kind::signaled, 0, "killed, as the run that it had joined has ended"}});
  if (control_server_.route(message) || streams_.handle(message)) return;
  if (has_ended && command_of(message) == internal_command_.command)
    internal_command_.has_succeeded = exited != nullptr && exited->code == 0 && exited->signal == 0;
  if (const auto* blocked = std::get_if<message::Blocked>(&message))
    return parts_.network.note(*blocked);
  if (const auto* packet = std::get_if<message::Bridged>(&message))
    return parts_.network.deliver(*packet);
  if (const auto* use = std::get_if<message::Traced>(&message)) return parts_.log.traced(*use);
  if (!has_ended && !std::holds_alternative<message::Started>(message) &&
      !std::holds_alternative<message::Stopped>(message))
    fail("the guest sent a message that only the supervisor may send");
  if (session_) session_->handle(message);
}

void Supervisor::stop(milliseconds grace, std::string_view by) {
  stop_deadline_ = earliest(stop_deadline_, Clock::now() + grace);
  if (!has_killed_) stop_due_ = earliest(stop_due_, Clock::now() + grace);
  if (std::exchange(is_stopping_, true)) return;
  parts_.log.stop(by);
  channel_.send(message::Shutdown());
}

// Escalates a stop. The guest gets a moment to kill and report its commands before it gets SIGKILL.
void Supervisor::escalate_stop() {
  const bool stops_by_message = is_vm_or_remote();
  if (stops_by_message && !has_killed_ && parts_.watchdog.has_report()) stop_due_ = Clock::now();
  if (!stop_due_ || Clock::now() < *stop_due_) return;
  if (stops_by_message && !has_killed_) {
    channel_.send(message::Shutdown{.kills = true});
  } else {
    parts_.guest.process.signal(has_killed_ ? SIGKILL : kGuestEndSignal);
  }
  stop_due_ = Clock::now() + (stops_by_message ? kVmShutdownTimeout : seconds(1));
  if (std::exchange(has_killed_, true)) stop_due_.reset();
}

void Supervisor::broadcast_ending() {
  if (has_sent_ending_ || !control_server_.has_commands()) return;
  std::optional<Outcome> ending = parts_.watchdog.termination_reason();
  if (!ending && is_stopping_) ending = {Outcome::Kind::signaled, 0, "the sandbox was stopped"};
  has_sent_ending_ = ending.has_value();
  if (ending) control_server_.broadcast(reply::Ending{*ending});
}

}  // namespace cordon
