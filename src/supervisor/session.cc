#include "supervisor/session.h"

#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "supervisor/argument_pipes.h"

namespace cordon::supervisor {
namespace {

using namespace std::chrono_literals;

// SIGTSTP is blocked for the signal queue, so it stops this process only when it is unblocked.
void stop_until_continued(bool whole_group) {
  const sigset_t stop = signal_set({SIGTSTP});
  sigset_t previous;
  kill(whole_group ? 0 : getpid(), SIGTSTP);
  sigprocmask(SIG_UNBLOCK, &stop, &previous);
  sigprocmask(SIG_SETMASK, &previous, nullptr);
}

}  // namespace

std::vector<int> supervised_signals() {
  std::vector<int> numbers = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP};
  std::erase_if(numbers, is_ignored);
  numbers.insert(numbers.end(), {SIGWINCH, SIGCONT, SIGPIPE});
  return numbers;
}

Session::Session(protocol::Channel& channel, protocol::Streams& streams, SignalQueue& signals,
                 Peer peer, message::Spawn& request, TerminalChoice choice, std::vector<Fd>& passed)
    : channel_(channel),
      streams_(streams),
      signals_(signals),
      peer_(std::move(peer)),
      command_(request) {
  if (wants_terminal(choice)) {
    terminal_.emplace(choice);
    connect_terminal(request);
  }
  if (peer_.role != Role::owner) return;
  for (int fd = 0; fd <= 2; ++fd) wire(request, fd, passed);
  relay_argument_pipes(request, streams_);
}

protocol::Outcome Session::finish(protocol::Usage& usage) {
  terminal_.reset();
  const std::optional<message::Exited>& exited = command_.exited();
  command_.add_usage(usage);
  // Seek back, so that the input that the command did not read remains for the caller's next
  // reader.
  if (input_start_ && command_.has_ended()) {
    const uint64_t used = exited ? std::min(exited->input_used, input_sent_) : 0;
    lseek(0, *input_start_ + static_cast<off_t>(used), SEEK_SET);
  }
  protocol::Outcome ended = outcome();
  ended.hints = hints_.list(ended.exit_code != 0);
  return ended;
}

// None of the caller's descriptors is passed in, because the workload could reopen it through
// /proc.
void Session::wire(message::Spawn& request, int fd, std::vector<Fd>& passed) {
  protocol::Wiring& wiring = request.wiring.at(fd);
  const Stat status = stat_of(fd);
  const protocol::StreamId stream = command_.stream(static_cast<protocol::Port>(fd));
  if (terminal_ && terminal_->carries(fd)) {
    wiring = protocol::Wiring::terminal;
  } else if (S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3)) {
    wiring = protocol::Wiring::null;
  } else if (fd == 2 && is_same_file(status, stat_of(1))) {
    wiring = protocol::Wiring::output;  // two pipes would lose the order of stdout and stderr
  } else if (peer_.passes_descriptors && S_ISFIFO(status.st_mode) && fd != 2) {
    wiring = protocol::Wiring::descriptor;
    passed.push_back(relays_.emplace_back(fd, peer_.workload).take_inner_end());
  } else if (fd == 0) {
    wiring = protocol::Wiring::stream;
    if (S_ISREG(status.st_mode)) input_start_ = lseek(0, 0, SEEK_CUR);
    streams_.send_from(
        stream, {duplicate(0), [this](std::string_view bytes) { input_sent_ += bytes.size(); }});
  } else {
    wiring = protocol::Wiring::stream;
    protocol::Streams::Sink sink{duplicate(fd), [this](int error, uint64_t /*written*/) {
                                   if (error != 0 && error != EPIPE && error != ECONNRESET)
                                     output_error_ = error;
                                 }};
    if (is_same_file(status, stat_of(2)))
      sink.on_data = [this](std::string_view bytes) { hints_.feed(bytes); };
    streams_.receive_into(stream, std::move(sink));
  }
}

void Session::connect_terminal(message::Spawn& request) {
  request.has_terminal = true;
  request.modes = terminal_->modes();
  request.size = terminal_->size();
  request.foreground = !terminal_->is_shared() && terminal_->is_foreground();
  const auto notice_keys = [this](std::string_view keys) {
    for (const char key : keys) {
      const int signal = terminal_->signal_of(key);
      if (signal == SIGTSTP) suspend_key_time_ = Clock::now();
      if (signal == SIGINT || signal == SIGQUIT) interrupt_ = {signal, true};
    }
  };
  streams_.send_from(command_.stream(protocol::Port::keyboard),
                     {duplicate(terminal_->keyboard()), notice_keys,
                      [this](std::string_view keys) { return intercept_keys(keys); }});
  const auto notice_output = [this](std::string_view bytes) {
    if (peer_.role == Role::owner) return hints_.feed(bytes);
    splitter_.feed(bytes, [this](std::string_view token) { modes_.note(token); });
  };
  streams_.receive_into(command_.stream(protocol::Port::screen),
                        {.fd = duplicate(terminal_->screen()), .on_data = notice_output});
  streams_.pause(command_.stream(protocol::Port::keyboard), !request.foreground);
  if (request.foreground) terminal_->take();
}

bool Session::intercept_keys(std::string_view keys) {
  const std::optional<size_t> key =
      peer_.role == Role::owner ? std::nullopt : find_detach_key(keys);
  if (!key) return pasted_images_.intercept(keys);
  has_detached_ = true;
  channel_.send(
      message::Data{command_.stream(protocol::Port::keyboard), std::string(keys.substr(0, *key))});
  channel_.flush();
  return true;
}

// The command stays as it is, so this terminal must be put back in order for the shell.
void Session::leave_shared_terminal() {
  streams_.deliver_now(command_.stream(protocol::Port::screen));
  std::string output = screen::Modes().change_from(modes_);
  // The scroll region, the colours and the character set, however the command has ended.
  output += "\0337\x1b[r\0338\x1b[m\x1b(B";
  // CAN ends a sequence of which only a part has come.
  if (has_detached_) output = "\x18" + output + "\r\n\x1b[J";
  [[maybe_unused]] const ssize_t written =
      write(terminal_->screen().get(), output.data(), output.size());
}

void Session::watch(Poller& poller) {
  // Only a hang-up ends the keyboard.
  if (peer_.role != Role::owner && !is_over() &&
      !streams_.is_sending(command_.stream(protocol::Port::keyboard)))
    has_detached_ = true;
  for (PipeRelay& relay : relays_) {
    if (is_over()) relay.finish();
    relay.watch(poller);
  }
  pasted_images_.watch(poller, [this](std::string keys) {
    streams_.send_instead(command_.stream(protocol::Port::keyboard), std::move(keys));
  });
  // Uploads may still take a while, and in raw mode Ctrl-C would raise no signal.
  if (is_done() && terminal_ && peer_.role != Role::owner) leave_shared_terminal();
  if (is_done()) terminal_.reset();
  poller.watch(signals_.fd(), POLLIN, [this] { forward_signals(); });
  // A command may poll for input without reading, which raises no SIGTTIN, so a typed line also
  // hands it the keyboard.
  if (terminal_ && !terminal_->is_taken() && !other_program_has_keyboard_ &&
      terminal_->carries(0) && !is_over()) {
    poller.watch(terminal_->keyboard(), POLLIN, [this] {
      other_program_has_keyboard_ = !terminal_->is_foreground() || !terminal_->reads_lines();
      if (!other_program_has_keyboard_) take_keyboard();
    });
  }
}

bool Session::is_done() const {
  if (has_detached_) return true;
  return is_over() && !command_.has_output_pending(streams_) &&
         std::ranges::none_of(relays_, &PipeRelay::is_open);
}

void Session::handle(const protocol::CommandEvent& event) {
  command_.handle(event);
  const auto* stopped = std::get_if<message::Stopped>(&event);
  if (stopped != nullptr && stopped->command == command_.id() && terminal_)
    stopped->signal == SIGTSTP ? suspend() : take_keyboard();
}

void Session::forward_signals() {
  while (const std::optional<ReceivedSignal> received = signals_.next()) {
    const auto number = static_cast<uint8_t>(received->number);
    if (number == SIGPIPE) continue;
    if (number == SIGWINCH || number == SIGCONT) {
      if (!terminal_) continue;
      channel_.send(message::Resize{command_.id(), terminal_->size()});
      other_program_has_keyboard_ = false;
      if (!terminal_->is_taken() && !terminal_->is_shared() && terminal_->is_foreground())
        take_keyboard();
    } else if (number == SIGTSTP && !terminal_) {
      // Without a terminal the command's process group is orphaned, so only SIGSTOP stops it.
      channel_.send(message::Signal{command_.id(), SIGSTOP, true});
      suspend();
    } else if (!is_over() && ((number == SIGHUP && peer_.role != Role::owner) ||
                              (number == SIGTERM && peer_.role == Role::viewer))) {
      has_detached_ = true;
    } else if (is_over()) {
      // The command has ended, so the signal abandons the remaining output and uploads.
      is_interrupted_ = true;
      for (const protocol::Port port : protocol::kOutputPorts) streams_.drop(command_.stream(port));
      for (PipeRelay& relay : relays_) relay.close();
    } else {
      if (received->from_terminal) interrupt_ = {number, false};
      channel_.send(
          message::Signal{command_.id(), number, received->from_terminal || number == SIGTSTP});
    }
  }
}

void Session::take_keyboard() {
  terminal_->take();
  streams_.pause(command_.stream(protocol::Port::keyboard), false);
  channel_.send(message::Foreground{command_.id()});
}

void Session::suspend() {
  // First deliver what the command wrote as it stopped, such as leaving the alternate screen.
  if (terminal_) {
    streams_.pause(command_.stream(protocol::Port::keyboard), true);
    streams_.deliver_now(command_.stream(protocol::Port::screen));
    terminal_->give_back();
  }
  channel_.flush();
  // In raw mode Ctrl-Z signalled nobody, so stop the whole process group, but only if the key was
  // just pressed: a command must not be able to stop the caller's group by itself.
  peer_.pause(true);
  stop_until_continued(Clock::now() - std::exchange(suspend_key_time_, {}) < 2s);
  peer_.pause(false);
  if (terminal_ && !terminal_->is_shared() && terminal_->is_foreground()) return take_keyboard();
  channel_.send(message::Signal{command_.id(), SIGCONT, true});
}

protocol::Outcome Session::outcome() const {
  protocol::Outcome outcome = command_.outcome();
  if (!command_.exited()) return outcome;
  if (output_error_ != 0 && outcome.message.empty())
    return {.message = "cannot write the command's output: " + describe_errno(output_error_)};
  if (command_.exited()->signal == interrupt_.signal) outcome.interrupt = interrupt_;
  return outcome;
}

}  // namespace cordon::supervisor
