#include "client/job.h"

#include <algorithm>

namespace cordon::client {
namespace {

constexpr std::chrono::milliseconds kTick(100);
constexpr size_t kMaxDataBytes = 64 << 10;

}  // namespace

Job::Job(std::unique_ptr<LiveSandbox> live, const Request& request, const Tick& tick)
    : live_(std::move(live)),
      command_({live_->welcome_.command, request.command}),
      input_(request.terminal ? protocol::Port::keyboard : protocol::Port::input) {
  live_->on_stream_ = [this](const protocol::StreamMessage& message) {
    std::visit([this](const auto& alternative) { handle(alternative); }, message);
  };
  live_->on_event_ = [this](const protocol::CommandEvent& event) {
    command_.handle(event);
    if (command_.has_ended()) credit_.reset();
  };
  Lock lock(mutex_);
  if (request.line) check_command(lock, *request.line, tick);

  message::Spawn spawn = live_->request_for({.command = request.command,
                                             .directory = request.directory,
                                             .variables = request.variables,
                                             .user = request.user});
  if (request.terminal) {
    spawn.wiring.fill(protocol::Wiring::terminal);
    spawn.has_terminal = spawn.foreground = true;
    spawn.size = *request.terminal;
    uncredited_ = {{command_.stream(protocol::Port::screen), 0}};
  } else {
    spawn.wiring = {request.has_input ? protocol::Wiring::stream : protocol::Wiring::null,
                    protocol::Wiring::stream, protocol::Wiring::stream};
    uncredited_ = {{command_.stream(protocol::Port::output), 0},
                   {command_.stream(protocol::Port::errors), 0}};
  }
  if (request.has_input || request.terminal) credit_ = protocol::kStreamWindow;
  // execve would fail with E2BIG anyway, and a frame cannot hold much more.
  if (encoded(spawn).size() > (2U << 20)) throw Error("the command is too long", E2BIG);
  request.attaches
      ? send(protocol::as_message(protocol::ControlRequest(control_request::Attach{spawn.size})))
      : send(spawn);
  wait(
      lock, [this] { return command_.pid() || command_.has_ended(); }, tick);
  if (command_.pid()) return;
  check_not_cut_short();
  const message::SpawnFailed failure = command_.failure().value_or(message::SpawnFailed());
  if (failure.error == EAGAIN)
    throw StartRefused(failure.text + "; the sandbox is at its --pids, so end a process", EAGAIN);
  throw StartRefused(command_.outcome().message, EINVAL);
}

void Job::check_not_cut_short() const {
  std::optional<std::string> cause = command_.cut_short_by();
  if (!cause && command_.exited() && !uncredited_.empty()) cause = "its output was cut short";
  // These are E2B's words, which its clients look for.
  if (cause)
    throw Error(
        fmt::format("sandbox was not found: the sandbox was killed or reached its end of life ({})",
                    *cause),
        kSandboxGone);
}

void Job::check_sandbox_lives() {
  const Lock lock(mutex_);
  check_not_cut_short();
}

void Job::check_command(Lock& lock, const std::string& line, const Tick& tick) {
  if (line.size() > (2U << 20)) throw Error("the command is too long", E2BIG);
  send(protocol::as_message(protocol::ControlRequest(control_request::CheckCommand{line})));
  wait(
      lock, [this] { return answer_.has_value(); }, tick);
  if (!answer_) check_not_cut_short();
  if (!answer_.value_or("").empty())
    throw CommandRefused("the command was not run: " + *answer_, EACCES);
}

// The first thread to wait polls the socket for all of them. Also returns when the connection
// closes.
void Job::wait(Lock& lock, const std::function<bool()>& is_ready, const Tick& tick) {
  protocol::Channel& channel = live_->channel_;
  for (auto due = Clock::now() + kTick; !is_ready() && !channel.is_closed();) {
    if (Clock::now() >= due) {
      lock.unlock();
      tick();
      lock.lock();
      due = Clock::now() + kTick;
    } else if (std::exchange(is_polled_, true)) {
      polled_.wait_until(lock, due);
    } else {
      pollfd socket{channel.socket().get(),
                    static_cast<short>(channel.is_flushed() ? POLLIN : POLLIN | POLLOUT), 0};
      lock.unlock();
      poll(&socket, 1, kTick.count());
      lock.lock();
      is_polled_ = false;
      polled_.notify_all();
      receive();
    }
  }
}

void Job::receive() {
  try {
    Poller poller;
    live_->channel_.watch(poller);
    poller.wait(Clock::now());
  } catch (const Error& error) {
    command_.set_sandbox_outcome({.message = error.what()});
    live_->channel_.close();
  }
  const LiveSandbox::News news = live_->take_news(incidents_);
  if (news.answer) answer_ = *news.answer;
  if (news.ending) command_.set_sandbox_outcome(*news.ending);
}

void Job::handle(const message::Data& data) {
  const auto uncredited = uncredited_.find(data.stream);
  if (uncredited == uncredited_.end() || data.bytes.empty()) return;
  uncredited->second += data.bytes.size();
  if (uncredited->second > protocol::kStreamWindow)
    fail("a stream carried more than it had credit for");
  const auto port = static_cast<protocol::Port>(data.stream % protocol::kStreamsPerCommand);
  if (unread_.empty() || unread_.back().port != port) unread_.push_back({port});
  unread_.back().bytes += data.bytes;
}

void Job::handle(const message::Credit& credit) {
  if (credit_) credit_ = std::min(*credit_ + credit.bytes, protocol::kStreamWindow);
}

bool Job::is_running() {
  const Lock lock(mutex_);
  if (!is_polled_) receive();
  return !command_.has_ended() && !live_->channel_.is_closed();
}

std::optional<Job::Output> Job::read(const Tick& tick) {
  Lock lock(mutex_);
  wait(
      lock, [this] { return !unread_.empty() || is_over(); }, tick);
  if (unread_.empty()) return std::nullopt;
  Output output = std::move(unread_.front());
  unread_.pop_front();
  if (const auto uncredited = uncredited_.find(command_.stream(output.port));
      uncredited != uncredited_.end()) {
    uncredited->second -= output.bytes.size();
    send(message::Credit{uncredited->first, static_cast<uint32_t>(output.bytes.size())});
  }
  return output;
}

bool Job::write(std::string_view bytes, const Tick& tick) {
  Lock lock(mutex_);
  const auto has_room = [this] {
    return !credit_ || (*credit_ > 0 && live_->channel_.backlog() < protocol::kStreamWindow);
  };
  while (!bytes.empty()) {
    wait(lock, has_room, tick);
    if (!credit_ || live_->channel_.is_closed()) return false;
    const size_t size = std::min({bytes.size(), *credit_, kMaxDataBytes});
    send(message::Data{command_.stream(input_), std::string(bytes.substr(0, size))});
    *credit_ -= size;
    bytes.remove_prefix(size);
  }
  wait(
      lock, [this] { return live_->channel_.is_flushed(); }, tick);
  return true;
}

void Job::close_input() {
  const Lock lock(mutex_);
  if (std::exchange(credit_, std::nullopt)) send(message::End{command_.stream(input_)});
}

void Job::signal(int number) {
  const Lock lock(mutex_);
  send(message::Signal{command_.id(), static_cast<uint8_t>(number), true});
}

void Job::resize(WindowSize size) {
  const Lock lock(mutex_);
  send(message::Resize{command_.id(), size});
}

void Job::hang_up(const Tick& tick) {
  Lock lock(mutex_);
  if (is_over()) return;
  if (std::exchange(credit_, std::nullopt) && input_ == protocol::Port::input)
    send(message::End{command_.stream(input_)});
  for (const auto& [stream, bytes] : std::exchange(uncredited_, {})) send(message::Refuse{stream});
  answer_.reset();
  send(protocol::as_message(protocol::ControlRequest(control_request::Detach())));
  wait(
      lock, [this] { return answer_.has_value(); }, tick);
}

bool Job::can_read() {
  const Lock lock(mutex_);
  return !unread_.empty() || is_over() || live_->channel_.is_closed();
}

bool Job::has_closed(protocol::Port port) {
  const Lock lock(mutex_);
  return !uncredited_.contains(command_.stream(port));
}

size_t Job::input_room() {
  const Lock lock(mutex_);
  return credit_.value_or(SIZE_MAX);
}

protocol::Outcome Job::outcome() {
  const Lock lock(mutex_);
  return command_.outcome();
}

supervisor::Incidents Job::incidents() {
  const Lock lock(mutex_);
  return incidents_;
}

}  // namespace cordon::client
