#include "client/live.h"

#include <unistd.h>

#include <thread>

#include "base/path.h"
#include "supervisor/session.h"
#include "sys/local_socket.h"

namespace cordon {
namespace {

[[noreturn]] void fail_unanswered(const std::string& name) {
  throw NoAnswer(fmt::format(
      "the sandbox {} does not answer; if its run is suspended, continue it with `fg`", name));
}

}  // namespace

// Retries, because a sandbox that is starting or stopping is locked but has no control socket.
std::unique_ptr<LiveSandbox> LiveSandbox::reach(const SandboxDirectory& directory,
                                                ConnectOptions connect_options) {
  for (const Clock::time_point deadline = Clock::now() + connect_options.timeout;;) {
    if (Fd socket = try_connect_in(directory.fd(), kControlSocket)) {
      const pid_t pid = peer_of(socket).pid;
      if (connect_options.wakes && pid > 0) kill(pid, SIGCONT);
      auto live = std::make_unique<LiveSandbox>(std::move(socket), directory.name().text(),
                                                connect_options.timeout);
      try {
        live->welcome_ = live->await<reply::Welcome>();
      } catch (const NoAnswer&) {
        throw;
      } catch (const Error& error) {
        if (error.code() != EPIPE) {
          fail("{}: {}{}", directory.name().text(), error.what(),
               pid > 0 ? fmt::format("; `kill {}` stops it", pid) : "");
        }
        live.reset();
      }
      if (live && !live->is_of_this_release() && !connect_options.accepts_any_release) {
        fail(
            "the sandbox {0} was started by another release of Cordon; run `cordon stop {0}`, and "
            "start it again",
            directory.name().text());
      }
      if (live) return live;
    } else if (errno != ENOENT && errno != ECONNREFUSED && errno != ECONNRESET) {
      fail_errno("reach the sandbox {}", directory.name().text());
    }
    if (!directory.is_running()) return nullptr;
    if (Clock::now() >= deadline) fail_unanswered(directory.name().text());
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

LiveSandbox::LiveSandbox(Fd socket, std::string name, std::chrono::milliseconds timeout)
    : name_(std::move(name)),
      timeout_(timeout),
      channel_(std::move(socket), Channel::Peer::supervisor,
               [this](Message& each) { handle(each); }),
      streams_(channel_) {}

uint32_t LiveSandbox::supervisor() const { return peer_of(channel_.socket()).pid; }

std::string LiveSandbox::workdir(const std::string& current_directory) const {
  const bool follows =
      !welcome_.follows_within.empty() && is_within(current_directory, welcome_.follows_within);
  return follows ? current_directory : welcome_.workdir;
}

void LiveSandbox::handle(Message& message) {
  if (const auto* control = std::get_if<message::Control>(&message)) {
    replies_.push_back(decoded<Reply>(control->bytes, "the supervisor's reply"));
  } else if ((has_job_ || !streams_.handle(message)) && on_message_) {
    on_message_(message);
  }
}

template <typename Wanted>
Wanted LiveSandbox::await() {
  for (const Clock::time_point deadline = Clock::now() + timeout_;;) {
    while (!replies_.empty()) {
      Reply reply = std::move(replies_.front());
      replies_.pop_front();
      if (const auto* done = std::get_if<reply::Done>(&reply);
          done != nullptr && !done->error.empty())
        throw Error(done->error);
      if (auto* wanted = std::get_if<Wanted>(&reply)) return std::move(*wanted);
    }
    if (channel_.is_closed())
      throw Error(fmt::format("the sandbox {} has just stopped", name_), EPIPE);
    Poller poller;
    channel_.watch(poller);
    if (!poller.wait(deadline)) fail_unanswered(name_);
  }
}

void LiveSandbox::serve_until(const std::function<bool(Poller&)>& is_done) {
  for (;;) {
    Poller poller;
    streams_.watch(poller);
    if (is_done(poller)) break;
    channel_.watch(poller);
    poller.wait();
  }
  on_message_ = nullptr;
}

message::Spawn LiveSandbox::request_for(const ExecRequest& request) const {
  message::Spawn spawn{welcome_.command, request.command, request.variables, request.directory};
  spawn.environment.insert(spawn.environment.begin(), "PWD=" + request.directory);
  return spawn;
}

ExecResult LiveSandbox::exec(const ExecRequest& request, const Notify& notify) {
  SignalQueue signals(supervised_signals());
  Session session(channel_, streams_, signals,
                  {welcome_.passes_descriptors, {welcome_.uid, welcome_.gid}});
  message::Spawn spawn = request_for(request);
  std::vector<Fd> passed = session.connect(spawn, request.terminal);
  channel_.send(spawn, std::move(passed));
  on_message_ = [&](const Message& message) { session.handle(message); };

  ExecResult result;
  std::optional<Outcome> ending;
  serve_until([&](Poller& poller) {
    for (const Reply& reply : std::exchange(replies_, {})) {
      if (const auto* alert = std::get_if<reply::Alert>(&reply)) ring_terminal(alert->text, notify);
      if (const auto* incident = std::get_if<Incident>(&reply)) result.incidents.add(*incident);
      if (const auto* end = std::get_if<reply::Ending>(&reply)) ending = end->outcome;
    }
    session.watch(poller);
    return session.is_done();
  });
  Usage usage;
  result.outcome = session.finish(usage);
  if (!ending || result.outcome.kind == Outcome::Kind::exited) return result;
  if (ending->kind == Outcome::Kind::signaled) {
    result.outcome.message = ending->message;
  } else {
    result.outcome = *ending;
  }
  return result;
}

ExecResult LiveSandbox::exec_detached(const ExecRequest& request) {
  std::optional<ExecResult> result;
  on_message_ = [&](const Message& message) {
    if (const auto* started = std::get_if<message::Started>(&message))
      result = ExecResult{.outcome = {Outcome::Kind::exited, 0}, .pid = started->pid};
    if (const auto* failure = std::get_if<message::SpawnFailed>(&message))
      result = ExecResult{outcome_of(*failure, request.command.at(0))};
  };
  channel_.send(request_for(request));
  channel_.send(as_message(ControlRequest(control_request::Detach())));
  await<reply::Done>();
  serve_until([&](Poller& /*poller*/) { return result || channel_.is_closed(); });
  return result.value_or(ExecResult{{.message = "the sandbox ended before the command started"}});
}

Outcome LiveSandbox::exec_between(const ExecRequest& request, Fd input, Fd output,
                                  std::string& errors) {
  constexpr size_t kMaxErrorBytes = 8 << 10;
  const auto stream = [this](Port port) { return stream_id(welcome_.command, port); };
  message::Spawn spawn = request_for(request);
  spawn.wiring = {input ? Wiring::stream : Wiring::null, output ? Wiring::stream : Wiring::null,
                  Wiring::stream};
  const Fd stderr_file = make_memory_file();
  if (input) streams_.send_from(stream(Port::input), {std::move(input)});
  if (output) streams_.receive_into(stream(Port::output), {std::move(output)});
  streams_.receive_into(stream(Port::errors), {duplicate(stderr_file)});
  channel_.send(spawn);

  std::optional<Outcome> outcome;
  on_message_ = [&](const Message& message) {
    if (const auto* exited = std::get_if<message::Exited>(&message)) outcome = outcome_of(*exited);
    if (const auto* failure = std::get_if<message::SpawnFailed>(&message))
      outcome = outcome_of(*failure, request.command.at(0));
  };
  serve_until([&](Poller& /*poller*/) {
    if (stat_of(stderr_file).st_size > off_t{kMaxErrorBytes}) streams_.drop(stream(Port::errors));
    return (outcome || channel_.is_closed()) && !streams_.is_receiving(stream(Port::output)) &&
           !streams_.is_receiving(stream(Port::errors));
  });
  lseek(stderr_file.get(), 0, SEEK_SET);
  errors = read_all(stderr_file).substr(0, kMaxErrorBytes);
  return outcome.value_or(Outcome{.message = "the sandbox ended before its command did"});
}

reply::Status LiveSandbox::status(bool with_usage) {
  channel_.send(as_message(ControlRequest(control_request::Inspect{with_usage})));
  return await<reply::Status>();
}

reply::WholePolicy LiveSandbox::policy() {
  channel_.send(as_message(ControlRequest(control_request::ShowPolicy())));
  return await<reply::WholePolicy>();
}

std::vector<std::string> LiveSandbox::allow(const std::string& rule) {
  channel_.send(as_message(ControlRequest(control_request::Allow{rule})));
  return await<reply::Done>().remarks;
}

void LiveSandbox::decide(const control_request::Decide& decision) {
  channel_.send(as_message(ControlRequest(decision)));
  await<reply::Done>();
}

void LiveSandbox::narrow(const control_request::Narrow& narrowing) {
  channel_.send(as_message(ControlRequest(narrowing)));
  await<reply::Done>();
}

void LiveSandbox::freeze(bool is_frozen) {
  channel_.send(as_message(ControlRequest(control_request::Freeze{is_frozen})));
  await<reply::Done>();
  status(true);
}

void LiveSandbox::tie() {
  channel_.send(as_message(ControlRequest(control_request::Tie())));
  await<reply::Done>();
}

void LiveSandbox::stop(std::chrono::milliseconds grace) {
  channel_.send(
      as_message(ControlRequest(control_request::Stop{static_cast<uint64_t>(grace.count())})));
  channel_.flush();
}

void LiveSandbox::await_end() {
  serve_until([this](Poller& /*poller*/) { return channel_.is_closed(); });
}

}  // namespace cordon
