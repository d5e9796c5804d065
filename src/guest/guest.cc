#include "guest/guest.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "base/codec.h"
#include "base/error.h"
#include "guest/chowns.h"
#include "guest/process_tree.h"
#include "guest/renames.h"
#include "guest/session_leader.h"
#include "guest/tracing.h"
#include "guest/usage.h"
#include "sys/debug_log.h"
#include "sys/files.h"
#include "sys/packets.h"
#include "sys/proc.h"
#include "sys/seccomp.h"
#include "sys/subprocess.h"
#include "sys/tracee.h"

namespace cordon::guest {
namespace {

// How much output of a command's leftover processes may wait for a slow reader. Without a bound,
// one that never stops writing would keep the command from ending.
constexpr int kMaxLateOutput = 1 << 20;

// The only way to send EOF on a terminal is its VEOF character. It is sent twice, because the first
// may only flush a partial line.
void type_end_of_file(FdRef master) {
  termios settings{};
  if (tcgetattr(master.get(), &settings) < 0) return;
  const std::string keys(2, static_cast<char>(settings.c_cc[VEOF]));
  [[maybe_unused]] const ssize_t typed = write(master.get(), keys.data(), keys.size());
}

bool is_fork(const SeccompNotification& call) {
#ifdef SYS_fork
  if (call.number == SYS_fork || call.number == SYS_vfork) return true;
#endif
  return call.number == SYS_clone;
}

}  // namespace

Guest::Guest(Fd socket, Fd listener, GuestOptions options)
    : channel_(std::move(socket), protocol::Channel::Peer::trusted,
               protocol::Channel::handler_for<protocol::SupervisorToGuest>(
                   [this](auto&& each) { this->handle(std::forward<decltype(each)>(each)); })),
      streams_(channel_),
      options_(std::move(options)),
      // The kernel drops signals to a namespace's PID 1 unless it blocks or handles them.
      signals_({SIGCHLD, SIGPIPE, protocol::kGuestEndSignal}) {
  if (listener) listeners_.push_back({std::move(listener), false});
  raise_guest_descriptor_limit();
}

// The final packet tells the remote agent that the sandbox ended normally, and was not killed by
// its container engine.
void Guest::serve() {
  try {
    serve_until_done();
    message::Exited all;
    add_usage(all);
    channel_.send(message::FinalUsage{all.cpu_microseconds, all.largest_process_bytes});
    channel_.flush();
  } catch (const std::exception& error) {
    // The guest's standard error leads nowhere.
    channel_.send(message::Log{error.what(), true});
    channel_.flush();
    throw;
  }
  if (options_.relay && !was_signalled_) send_packet(options_.relay, ".");
}

void Guest::serve_until_done() {
  idle_.after(std::chrono::milliseconds(100));
  Poller poller;
  while (!channel_.is_closed()) {
    const std::optional<Clock::time_point> due = finish_expired_graces();
    if (git_calls_ && should_exit_) git_calls_->abandon();
    streams_.watch(poller);
    channel_.watch(poller);
    const bool is_done = should_exit_ && !streams_.is_sending() && channel_.is_flushed();
    if (is_done && (!capture_ || capture_->flush()) && (!bridge_ || !bridge_->is_busy())) return;
    poller.watch(signals_.fd(), POLLIN, [this] { receive_signals(); });
    if (options_.relay) {
      poller.watch(options_.relay, POLLIN, [this] {
        options_.relay.close();
        shut_down(SIGKILL);
      });
    }
    if (stops_.read) poller.watch(stops_.read, POLLIN, [this] { report_stops(); });
    // These sources send reports, which are never dropped, so they wait while the channel is
    // congested.
    if (channel_.backlog() < 2 * protocol::kBusyBacklog) {
      std::erase_if(listeners_, [](const Listener& each) { return !each.fd; });
      for (Listener& each : listeners_)
        poller.watch(each.fd, POLLIN, [&] { answer_call(each, false); });
      if (capture_) capture_->watch(poller);
      if (bridge_) bridge_->watch(poller);
      if (git_calls_) git_calls_->watch(poller);
      if (hook_calls_) hook_calls_->watch(poller);
    }
    idle_.wait(poller, due);
  }
}

void Guest::answer_call(Listener& listener, bool is_launching) {
  // On older kernels, SECCOMP_IOCTL_NOTIF_RECV blocks if the caller has died since the poll.
  const std::optional<bool> is_waiting = has_notification(listener.fd);
  if (!is_waiting) return listener.fd.close();
  const std::optional<SeccompNotification> call =
      *is_waiting ? receive_notification(listener.fd) : std::nullopt;
  if (!call) return;
  if (is_fork(*call)) return answer_notification(listener.fd, *call, admit_fork(*call));
  for (const message::Traced& use :
       listener.traces ? describe_call(*call) : std::vector<message::Traced>()) {
    // A command on a terminal starts as a fork of the guest, which is not dumpable, so its paths
    // cannot be read.
    if (!is_launching || !use.path.empty()) channel_.send(use);
  }
  std::optional<int> error;
  if (options_.writable) {
    error = change_attribute(*call, *options_.writable);
  } else if (is_recorded_chown(*call)) {
    error = record_chown(*call);
  } else if (call->number == SYS_connect) {
    if (capture_) error = capture_->handle_connect(*call);
  } else {
    return answer_rename(listener.fd, *call, options_.pauses_for_renames);
  }
  answer_notification(listener.fd, *call, error);
}

// A fork by one of the guest's own threads is allowed without counting: counting allocates, and the
// fork could copy a held allocator lock.
std::optional<int> Guest::admit_fork(const SeccompNotification& call) const {
  if (syscall(SYS_tgkill, getpid(), call.pid, 0) == 0) return std::nullopt;
  const auto leaders = std::ranges::count_if(
      commands_, [](const auto& entry) { return static_cast<bool>(entry.second.terminal.slave); });
  const uint64_t count =
      threads_beneath(open_file(kCurrentDirectory, "/proc", kOpenDirectory), getpid());
  return count >= options_.max_processes + leaders ? std::optional(EAGAIN) : std::nullopt;
}

// A failure here is reported in reply to the next Spawn.
void Guest::handle(const message::OpenNetwork& request) {
  try {
    Fd gateway = request.has_gateway && !request.is_bridged ? channel_.take_descriptor() : Fd();
    std::vector<Fd> tap(request.tap_sockets);
    for (Fd& socket : tap) socket = channel_.take_descriptor();
    if (!tap.empty()) options_.tap = confine::SynTap(std::move(tap));
    if (request.has_gateway && request.is_bridged) {
      Fd peer_end;
      std::tie(gateway, peer_end) = make_packet_pair();
      bridge_.emplace(channel_, streams_, std::move(peer_end), protocol::Bridge::Side::guest);
    }
    if (!capture_) {
      capture_.emplace(request.intercepts_connects,
                       [this](const message::Blocked& blocked) { channel_.send(blocked); });
    }
    capture_->open(decoded<policy::NetworkAccess>(request.access, "the network's rules"),
                   std::move(gateway), std::exchange(options_.tap, {}));
  } catch (const Error& error) {
    network_failure_ = error.what();
  }
}

void Guest::handle(const protocol::StreamMessage& message) {
  if (const auto* refusal = std::get_if<message::Refuse>(&message)) hang_up(refusal->stream);
  streams_.handle(message);
}

void Guest::handle(const message::Bridged& packet) {
  if (!bridge_) fail("the supervisor sent a packet, but there is no gateway");
  bridge_->deliver(packet);
}

void Guest::handle(const message::Measure& request) {
  channel_.send(measure_usage(request.directory));
}

void Guest::handle(const message::Freeze& request) { freeze_all_processes(request.is_frozen); }

void Guest::handle(const message::Touch& request) { host_events_.announce(request); }

void Guest::handle(const message::OpenGit& request) {
  git_calls_.emplace(request.directory, channel_, streams_);
}

void Guest::handle(const message::OpenHooks& request) {
  try {
    hook_calls_.emplace(request.directory, channel_);
  } catch (const Error& error) {
    debug("cannot take the agent's hooks: {}", error.what());
  }
}

void Guest::handle(const message::HookDone& request) {
  if (hook_calls_) hook_calls_->release(request.number);
}

void Guest::handle(const message::Shutdown& request) {
  shut_down(request.kills ? SIGKILL : SIGTERM);
}

void Guest::handle(const message::Resize& request) {
  const auto found = commands_.find(request.command);
  if (found == commands_.end() || !found->second.terminal.master) return;
  set_window_size(found->second.terminal.master, request.size);
  const pid_t leader = found->second.launched.leader;
  if (options_.announces_resizes && leader != 0) kill(leader, SIGWINCH);
}

void Guest::handle(const message::Foreground& request) {
  const auto found = commands_.find(request.command);
  if (found == commands_.end() || found->second.launched.leader == 0) return;
  kill(found->second.launched.leader, kForegroundSignal);
}

// The guest never gets the debug log's socket, which leads to the caller's terminal.
void Guest::handle(const message::EnableLog& /*request*/) {
  redirect_debug_log([this](std::string text) { channel_.send(message::Log{std::move(text)}); });
  debug("started, with {} seccomp listener", listeners_.empty() ? "no" : "a");
}

void Guest::handle(message::Spawn request) {
  for (const std::string& variable : options_.variables) {
    const auto sets_it = [&](const std::string& each) {
      return each.starts_with(std::string_view(variable).substr(0, variable.find('=') + 1));
    };
    if (std::ranges::none_of(request.environment, sets_it)) request.environment.push_back(variable);
  }
  Command& command = commands_[request.command];
  command.ends_sandbox = request.ends_sandbox;
  command.keeps_output = request.keeps_output;
  message::SpawnFailed failure{request.command};
  // Take the passed descriptors first; otherwise a failure would leave them queued for the next
  // command.
  StandardFds fds(request.wiring.size());
  for (size_t fd = 0; fd < fds.size(); ++fd) {
    if (request.wiring.at(fd) == protocol::Wiring::descriptor)
      fds.at(fd) = channel_.take_descriptor();
  }
  if (request.brings_terminal)
    command.terminal = {channel_.take_descriptor(), channel_.take_descriptor()};
  while (fds.size() < request.wiring.size() + request.more_descriptors)
    fds.push_back(channel_.take_descriptor());
  try {
    wire_pipes(request, fds);
    if (is_ending_) fail("the sandbox is stopping");
    if (!network_failure_.empty()) throw Error(network_failure_);
    if (request.has_terminal) open_terminal(request, command);
    for (const protocol::Port port :
         {protocol::Port::input, protocol::Port::output, protocol::Port::errors}) {
      const auto fd = static_cast<size_t>(port);
      if (fds.at(fd)) continue;
      fds.at(fd) = request.wiring.at(fd) == protocol::Wiring::output ? duplicate(fds[1])
                                                                     : wire(request, command, port);
    }
    // Move the descriptors above the target range, so that one dup2 cannot overwrite the source of
    // a later one.
    for (Fd& fd : fds) {
      if (fd && fd.get() < std::ssize(fds))
        fd = Fd(check(fcntl(fd.get(), F_DUPFD_CLOEXEC, fds.size()), "move a descriptor"));
    }
    command.launched = start(request, command, fds);
    for (const size_t fd : {STDOUT_FILENO, STDERR_FILENO}) {
      if (request.wiring.at(fd) == protocol::Wiring::descriptor)
        command.output_pipes.push_back(std::move(fds.at(fd)));
    }
    if (command.launched.error == 0) {
      debug("command {} is process {}", request.command, command.launched.pid);
      return channel_.send(
          message::Started{request.command, static_cast<uint32_t>(command.launched.pid)});
    }
    failure.in_exec = command.launched.failed_step == LaunchStep::exec;
    failure.error = command.launched.error;
    failure.text = describe_failure(request, command.launched);
  } catch (const std::exception& error) {
    failure.text = error.what();
  }
  debug("command {} did not start", request.command);
  channel_.send(failure);
  close_streams(request.command);
  commands_.erase(request.command);
  should_exit_ = should_exit_ || request.ends_sandbox;
}

Launched Guest::start(message::Spawn& request, const Command& command, const StandardFds& fds) {
  const UserChange user = prepare_user(request);
  const auto launch_it = [&] {
    return request.has_terminal
               ? launch_in_session(request, user, fds, command.terminal.slave, stops_.write)
               : launch(request, user, fds);
  };
  const confine::CommandFilter filter{request.is_traced, options_.writable.has_value(),
                                      options_.max_processes > 0};
  if (filter.number() == 0) return launch_it();
  Listener& listener = listeners_.emplace_back(Listener{Fd(), request.is_traced});
  return launch_filtered(filter, launch_it, listener.fd, [&] { answer_call(listener, true); });
}

// The guest keeps the slave open too, so the master never reports a hang-up while the command
// lives.
void Guest::open_terminal(const message::Spawn& request, Command& command) {
  if (!stops_.read) stops_ = make_pipe();
  if (!request.brings_terminal) command.terminal = open_pty(request.modes, request.size);
  const FdRef master = command.terminal.master;
  send_output(request.command, protocol::Port::screen, duplicate(master));
  streams_.receive_into(protocol::stream_id(request.command, protocol::Port::keyboard),
                        {duplicate(master), [master](int error, uint64_t /*written*/) {
                           if (error == 0) type_end_of_file(master);
                         }});
}

void Guest::send_output(protocol::CommandId id, protocol::Port port, Fd source) {
  const auto count_late = [this, id](std::string_view bytes) {
    if (const auto found = commands_.find(id); found != commands_.end() && found->second.grace)
      found->second.late_bytes += bytes.size();
  };
  streams_.send_from(protocol::stream_id(id, port), {std::move(source), count_late});
}

// When the supervisor stops reading a terminal's output, closing the master gives the command a
// hang-up, as a real terminal would.
void Guest::hang_up(protocol::StreamId refused) {
  for (auto& [id, command] : commands_) {
    if (refused != protocol::stream_id(id, protocol::Port::screen)) continue;
    streams_.drop(protocol::stream_id(id, protocol::Port::keyboard));
    command.terminal.master.close();
  }
}

Fd Guest::wire(const message::Spawn& request, Command& command, protocol::Port port) {
  const protocol::StreamId id = protocol::stream_id(request.command, port);
  switch (request.wiring.at(static_cast<size_t>(port))) {
    case protocol::Wiring::terminal: return duplicate(command.terminal.slave);
    case protocol::Wiring::stream: break;
    default: return open_file(kCurrentDirectory, "/dev/null", O_RDWR);
  }
  Pipe pipe = make_pipe();
  if (port != protocol::Port::input) {
    set_nonblocking(pipe.read);
    send_output(request.command, port, std::move(pipe.read));
    return std::move(pipe.write);
  }
  set_nonblocking(pipe.write);
  streams_.receive_into(id, {std::move(pipe.write), [&command](int /*error*/, uint64_t written) {
                               command.input_written = written;
                             }});
  command.input = duplicate(pipe.read);
  return std::move(pipe.read);
}

void Guest::wire_pipes(const message::Spawn& request, StandardFds& fds) {
  for (size_t index = 0; index < request.pipes.size(); ++index) {
    const auto [descriptor, is_output] = request.pipes[index];
    Pipe pipe = make_pipe();
    set_nonblocking(is_output ? pipe.read : pipe.write);
    fds.resize(std::max<size_t>(fds.size(), descriptor + 1));
    fds[descriptor] = std::move(is_output ? pipe.write : pipe.read);
    const protocol::Port port = protocol::pipe_port(index);
    if (is_output) {
      send_output(request.command, port, std::move(pipe.read));
    } else {
      streams_.receive_into(protocol::stream_id(request.command, port), {std::move(pipe.write)});
    }
  }
}

void Guest::handle(const message::Signal& request) {
  const auto found = commands_.find(request.command);
  if (found == commands_.end()) return;
  const pid_t pid = found->second.launched.pid;
  if (!found->second.grace) {
    if (!request.whole_group || kill(-pid, request.number) < 0) kill(pid, request.number);
    return;
  }
  // The command has exited, so a signal means that its sender does not want to wait for the grace
  // period.
  if (request.whole_group) kill(-pid, request.number);
  if (request.number != SIGSTOP && request.number != SIGCONT) finish(request.command, false);
}

void Guest::shut_down(int number) {
  debug("sending signal {} to every process", number);
  is_ending_ = true;
  if (number == SIGKILL) return kill_all();
  signal_all_processes(number);
  signal_all_processes(SIGCONT);
  reap();
}

void Guest::kill_all() {
  kill_all_processes([this](pid_t pid, int status) { note_death(pid, status); });
  should_exit_ = true;
}

void Guest::receive_signals() {
  while (const std::optional<ReceivedSignal> received = signals_.next()) {
    if (received->number != protocol::kGuestEndSignal || received->sender != parent_) continue;
    was_signalled_ = true;
    shut_down(SIGKILL);
  }
  reap();
}

void Guest::reap() {
  int status = 0;
  pid_t pid = 0;
  while ((pid = retry([&] { return waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL); })) > 0) {
    if (WIFSTOPPED(status)) {
      if (release_tracee(pid)) continue;  // it stopped only after its Pause had ended
      // A stopped session leader would never exit, and the command's status would never reach the
      // guest.
      const auto leads = [&](const auto& entry) { return entry.second.launched.leader == pid; };
      if (std::ranges::any_of(commands_, leads)) kill(pid, SIGCONT);
      continue;
    }
    note_death(pid, status);
  }
  should_exit_ = should_exit_ || (is_ending_ && pid < 0);
}

void Guest::note_death(pid_t pid, int status) {
  const auto found = std::ranges::find_if(commands_, [&](const auto& entry) {
    return entry.second.launched.pid == pid && !entry.second.grace;
  });
  if (found == commands_.end()) return;
  found->second.status = status;
  is_ending_ ? finish(found->first, !found->second.ends_sandbox) : begin_grace(found->first);
}

// A command that ends the sandbox waits for every process. Any other waits only for its own process
// group.
void Guest::begin_grace(protocol::CommandId id) {
  Command& command = commands_.at(id);
  command.launched.leader = 0;
  command.grace.emplace(command.ends_sandbox ? 0 : command.launched.pid);
  close_input(id);
  // The guest cannot see whether the reader of a passed pipe is behind, so it enlarges the pipe to
  // hold the late output.
  for (const Fd& pipe : command.output_pipes) fcntl(pipe.get(), F_SETPIPE_SZ, kMaxLateOutput);
}

// Finishes the commands whose grace period is over, and returns when to check again.
std::optional<Clock::time_point> Guest::finish_expired_graces() {
  std::optional<Clock::time_point> due;
  std::vector<protocol::CommandId> over;
  for (auto& [id, command] : commands_) {
    if (!command.grace) continue;
    const auto waits_for_reader = [this, id = id](protocol::Port port) {
      return streams_.is_stalled(protocol::stream_id(id, port));
    };
    const bool is_stalled = command.late_bytes < kMaxLateOutput &&
                            std::ranges::any_of(protocol::kOutputPorts, waits_for_reader);
    if (is_ending_ || command.grace->is_over(is_stalled, command.late_bytes)) {
      over.push_back(id);
    } else {
      due = earliest(due, command.grace->due());
    }
  }
  for (const protocol::CommandId id : over) finish(id, false);
  // If one of those commands ended the sandbox, the other grace periods end too.
  return due && is_ending_ ? finish_expired_graces() : due;
}

void Guest::report_stops() {
  message::Stopped stop;
  if (read(stops_.read.get(), &stop, sizeof stop) != sizeof stop) return;
  streams_.send_now(protocol::stream_id(stop.command, protocol::Port::screen));
  channel_.send(stop);
}

void Guest::finish(protocol::CommandId id, bool killed_with_sandbox) {
  Command& command = commands_.at(id);
  const int status = command.status;
  const pid_t group = std::exchange(command.launched.pid, 0);
  // Send the SIGHUP that the session leader avoided causing when it exited.
  if (command.terminal.slave) kill(-group, SIGHUP);
  // After a Shutdown, the other processes are not killed here, because they get time to exit.
  if (command.ends_sandbox && !std::exchange(is_ending_, true)) kill_all();
  command.keeps_output && !is_ending_ ? close_input(id) : close_streams(id);
  message::Exited report{.command = id, .killed_with_sandbox = killed_with_sandbox};
  if (WIFSIGNALED(status)) {
    report.signal = WTERMSIG(status);
  } else {
    report.code = WEXITSTATUS(status);
  }
  if (int unread = 0; command.input && ioctl(command.input.get(), FIONREAD, &unread) == 0) {
    report.input_used = command.input_written - std::min<uint64_t>(unread, command.input_written);
  }
  add_usage(report);
  debug("command {} {}", id, describe_status(status));
  channel_.send(report);
  commands_.erase(id);
}

void Guest::close_input(protocol::CommandId id) {
  for (const protocol::Port port : protocol::kInputPorts)
    streams_.drop(protocol::stream_id(id, port));
}

// Draining does not wait for the writers to close: one may have passed its end on to someone else.
void Guest::close_streams(protocol::CommandId id) {
  close_input(id);
  for (const protocol::Port port : protocol::kOutputPorts)
    streams_.drain(protocol::stream_id(id, port));
}

}  // namespace cordon::guest
