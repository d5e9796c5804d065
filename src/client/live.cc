#include "client/live.h"

#include <unistd.h>

#include <thread>

#include "base/overloaded.h"
#include "base/path.h"
#include "sys/debug_log.h"
#include "sys/local_socket.h"

namespace cordon::client {
namespace {

[[noreturn]] void fail_unanswered(const std::string& name) {
  throw NoAnswer(fmt::format(
      "the sandbox {} does not answer; if its run is suspended, continue it with `fg`", name));
}

}  // namespace

// Retries, because a sandbox that is starting or stopping is locked but has no control socket.
std::unique_ptr<LiveSandbox> LiveSandbox::reach(const state::SandboxDirectory& directory,
                                                ConnectOptions connect_options) {
  for (const Clock::time_point deadline = Clock::now() + connect_options.timeout;;) {
    if (Fd socket = try_connect_in(directory.fd(), protocol::kControlSocket)) {
      const pid_t pid = peer_of(socket).pid;
      debug("connected to the supervisor of {}, process {}", directory.name().text(), pid);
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
      channel_(std::move(socket), protocol::Channel::Peer::supervisor,
               protocol::Channel::handler_for<protocol::SupervisorToClient>(
                   [this](auto&& each) { this->handle(std::forward<decltype(each)>(each)); })),
      streams_(channel_) {}

uint32_t LiveSandbox::supervisor() const { return peer_of(channel_.socket()).pid; }

std::string LiveSandbox::workdir(const std::string& current_directory) const {
  const bool follows =
      !welcome_.follows_within.empty() && is_within(current_directory, welcome_.follows_within);
  return follows ? current_directory : welcome_.workdir;
}

void LiveSandbox::handle(const message::Control& control) {
  replies_.push_back(decoded<protocol::Reply>(control.bytes, "the supervisor's reply"));
}

void LiveSandbox::handle(const protocol::StreamMessage& message) {
  on_stream_ ? on_stream_(message) : streams_.handle(message);
}

void LiveSandbox::handle(const protocol::CommandEvent& event) {
  std::visit(
      Overloaded{[](const message::Started& each) { debug("the command is process {}", each.pid); },
                 [](const message::Stopped& /*each*/) { debug("the command is suspended"); },
                 [](const message::Exited& each) {
                   debug("the command ended with status {}", protocol::outcome_of(each).exit_code);
                 },
                 [](const message::SpawnFailed& each) {
                   debug("the command did not start: {}",
                         describe_errno(static_cast<int>(each.error)));
                 }},
      event);
  if (on_event_) on_event_(event);
}

LiveSandbox::News LiveSandbox::take_news(supervisor::Incidents& incidents) {
  News news;
  for (const protocol::Reply& reply : std::exchange(replies_, {})) {
    std::visit(
        Overloaded{[&](const reply::Done& done) { news.answer = done.error; },
                   [&](const reply::Alert& alert) { news.alerts.push_back(alert.text); },
                   [&](const reply::Ending& end) { news.ending = end.outcome; },
                   [&](const protocol::Incident& incident) { incidents.add(incident); },
                   // `await` takes these, which come only when asked for.
                   [](const reply::Welcome& /*unused*/) {}, [](const reply::Status& /*unused*/) {},
                   [](const reply::WholePolicy& /*unused*/) {},
                   [](const reply::LiveView& /*unused*/) {}, [](const reply::Places& /*unused*/) {},
                   [](const reply::Ports& /*unused*/) {}, [](const reply::Usage& /*unused*/) {}},
        reply);
  }
  return news;
}

template <typename Wanted>
Wanted LiveSandbox::await() {
  for (const Clock::time_point deadline = Clock::now() + timeout_;;) {
    while (!replies_.empty()) {
      protocol::Reply reply = std::move(replies_.front());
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
  on_event_ = nullptr;
}

message::Spawn LiveSandbox::request_for(const ExecRequest& request) const {
  debug("asking {} to run a command in {}", name_, request.directory);
  message::Spawn spawn{welcome_.command, request.command, request.variables, request.directory};
  spawn.environment.insert(spawn.environment.begin(), "PWD=" + request.directory);
  spawn.user.name = request.user.empty() ? user_ : request.user;
  spawn.prefers_image_workdir = request.prefers_image_workdir;
  return spawn;
}

ExecResult LiveSandbox::exec(const ExecRequest& request, const workspace::Notify& notify) {
  return run_session(request, supervisor::Session::Role::owner, notify);
}

ExecResult LiveSandbox::attach(supervisor::Session::Role role, const workspace::Notify& notify) {
  return run_session({.command = {"attach"}}, role, notify);
}

ExecResult LiveSandbox::run_session(const ExecRequest& request, supervisor::Session::Role role,
                                    const workspace::Notify& notify) {
  const reply::Places paths =
      supervisor::wants_terminal(request.terminal) ? places() : reply::Places();
  SignalQueue signals(supervisor::supervised_signals());
  message::Spawn spawn = request_for(request);
  std::vector<Fd> passed;
  supervisor::Session session(channel_, streams_, signals,
                              {.passes_descriptors = welcome_.passes_descriptors,
                               .workload = {welcome_.uid, welcome_.gid},
                               .pastes = {name_, paths.workspace, paths.home},
                               .role = role},
                              spawn, request.terminal, passed);
  if (role == supervisor::Session::Role::owner) {
    channel_.send(spawn, std::move(passed));
  } else {
    send_request(control_request::Attach{spawn.size, true});
  }
  on_event_ = [&](const protocol::CommandEvent& event) { session.handle(event); };

  ExecResult result;
  serve_until([&](Poller& poller) {
    const News news = take_news(result.incidents);
    for (const std::string& alert : news.alerts) supervisor::ring_terminal(alert, notify);
    if (news.ending) session.set_sandbox_outcome(*news.ending);
    session.watch(poller);
    return session.is_done();
  });
  protocol::Usage usage;
  result.outcome = session.finish(usage);
  result.has_detached = session.has_detached();
  return result;
}

ExecResult LiveSandbox::exec_detached(const ExecRequest& request) {
  const message::Spawn spawn = request_for(request);
  protocol::CommandClient command(spawn);
  on_event_ = [&](const protocol::CommandEvent& event) { command.handle(event); };
  channel_.send(spawn);
  send_request(control_request::Detach());
  await<reply::Done>();
  serve_until([&](Poller& /*poller*/) {
    return command.pid() || command.has_ended() || channel_.is_closed();
  });
  if (const std::optional<uint32_t> pid = command.pid())
    return {.outcome = {protocol::TerminationReason::exited, 0}, .pid = *pid};
  if (command.has_ended()) return {command.outcome()};
  return {{.message = "the sandbox ended before the command started"}};
}

protocol::Outcome LiveSandbox::exec_between(const ExecRequest& request, Fd input, Fd output,
                                            std::string& errors) {
  constexpr size_t kMaxErrorBytes = 8 << 10;
  message::Spawn spawn = request_for(request);
  protocol::CommandClient command(spawn);
  const Fd stderr_file = make_memory_file();
  command.wire(streams_, spawn, std::move(input), std::move(output), duplicate(stderr_file));
  on_event_ = [&](const protocol::CommandEvent& event) { command.handle(event); };
  channel_.send(spawn);
  serve_until([&](Poller& /*poller*/) {
    if (stat_of(stderr_file).st_size > off_t{kMaxErrorBytes})
      streams_.drop(command.stream(protocol::Port::errors));
    return (command.has_ended() || channel_.is_closed()) && !command.has_output_pending(streams_);
  });
  lseek(stderr_file.get(), 0, SEEK_SET);
  errors = read_all(stderr_file).substr(0, kMaxErrorBytes);
  return command.outcome();
}

reply::Status LiveSandbox::status(bool with_usage) {
  send_request(control_request::Inspect{with_usage});
  return await<reply::Status>();
}

reply::Usage LiveSandbox::usage() {
  send_request(control_request::ShowUsage());
  return await<reply::Usage>();
}

reply::WholePolicy LiveSandbox::policy() {
  send_request(control_request::ShowPolicy());
  return await<reply::WholePolicy>();
}

reply::Places LiveSandbox::places() {
  send_request(control_request::ShowPlaces());
  return await<reply::Places>();
}

std::vector<std::string> LiveSandbox::allow(const std::string& rule) {
  send_request(control_request::Allow{rule});
  return await<reply::Done>().remarks;
}

protocol::PublishedPort LiveSandbox::publish(const std::string& port) {
  send_request(control_request::Publish{port});
  return await<reply::Ports>().list.at(0);
}

std::vector<protocol::PublishedPort> LiveSandbox::published() {
  send_request(control_request::ShowPorts());
  return await<reply::Ports>().list;
}

Fd LiveSandbox::connect(uint16_t port) {
  send_request(control_request::Connect{port});
  await<reply::Done>();
  return channel_.take_descriptor();
}

void LiveSandbox::decide(const control_request::Decide& decision) {
  send_request(decision);
  await<reply::Done>();
}

void LiveSandbox::narrow(const control_request::Narrow& narrowing) {
  send_request(narrowing);
  await<reply::Done>();
}

void LiveSandbox::freeze(bool is_frozen) {
  send_request(control_request::Freeze{is_frozen});
  await<reply::Done>();
  status(true);
}

reply::LiveView LiveSandbox::hold(confine::Overlays& overlays) {
  send_request(control_request::Hold());
  auto view = await<reply::LiveView>();
  for (const std::string& storage : view.overlays) overlays[storage] = channel_.take_descriptor();
  return view;
}

// The guest answers the second request only after it has carried out the first.
void LiveSandbox::pause(bool is_paused) {
  send_request(control_request::Pause{is_paused});
  await<reply::Done>();
  if (is_paused) status(true);
}

void LiveSandbox::announce(const std::vector<std::string>& paths) {
  constexpr size_t kPathsInARequest = 1000;
  for (size_t first = 0; first < paths.size(); first += kPathsInARequest) {
    const auto some =
        std::span(paths).subspan(first, std::min(kPathsInARequest, paths.size() - first));
    send_request(control_request::Announce{{some.begin(), some.end()}});
    await<reply::Done>();
  }
}

void LiveSandbox::tie() {
  send_request(control_request::Tie());
  await<reply::Done>();
}

void LiveSandbox::take() {
  send_request(control_request::Take());
  await<reply::Done>();
}

void LiveSandbox::retire(bool keeps_spares) {
  send_request(control_request::Retire{keeps_spares});
  await_end();
}

void LiveSandbox::stop(std::chrono::milliseconds grace) {
  debug("asking {} to stop within {} ms", name_, grace.count());
  send_request(control_request::Stop{static_cast<uint64_t>(grace.count())});
  channel_.flush();
}

void LiveSandbox::await_end() {
  serve_until([this](Poller& /*poller*/) { return channel_.is_closed(); });
  debug("{} has stopped", name_);
}

}  // namespace cordon::client
