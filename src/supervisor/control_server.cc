#include "supervisor/control_server.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "base/overloaded.h"
#include "base/wall_clock.h"
#include "sys/local_socket.h"

namespace cordon::supervisor {
namespace {

constexpr size_t kMaxCommands = 1000;

// The state directory is closed to other users and to its own sandboxes. But a sandbox of another
// state directory may be shown this one, and has the owner's uid. Such a peer is recognized by its
// network namespace, as no sandbox shares the host's.
std::optional<std::string> reason_to_reject(FdRef connection, FdRef listener) {
  if (peer_of(connection).uid != geteuid()) return "the sandbox belongs to another user";
  if (netns_cookie_of(connection) == netns_cookie_of(listener)) return std::nullopt;
  return "a sandbox accepts no control requests from inside a sandbox, or from another network "
         "namespace";
}

void reject_client(Fd connection, const std::string& reason) {
  protocol::Channel channel(std::move(connection), protocol::Channel::Peer::client, nullptr);
  channel.send(protocol::as_message(protocol::Reply(reply::Done{reason})));
  channel.flush();
}

}  // namespace

ControlServer::ControlServer(FdRef directory, reply::Welcome welcome, reply::Places places,
                             protocol::Channel& guest, Commands& commands, Network& network,
                             Follower& follower)
    : directory_(directory),
      welcome_(std::move(welcome)),
      places_(std::move(places)),
      guest_(guest),
      commands_(commands),
      network_(network),
      follower_(follower),
      listener_(listen_in(directory, protocol::kControlSocket)),
      started_(wall_clock_now()) {}

ControlServer::~ControlServer() {
  close();
  for (const ControlClient& client : clients_) network_.withdraw(client.command);
}

void ControlServer::close() {
  if (listener_) unlinkat(directory_.get(), protocol::kControlSocket, 0);
  listener_.close();
}

void ControlServer::watch(Poller& poller) {
  const auto has_room = [this] { return guest_.backlog() < 2 * protocol::kBusyBacklog; };
  const auto watch_clients = [&](bool are_new) {
    for (ControlClient& client : clients_) {
      if (has_room() && (!client.is_holder && !client.has_spawned) == are_new)
        client.channel->watch(poller, has_room);
    }
  };
  watch_clients(false);
  // A command that started during a hold would neither be paused nor see the host's last changes.
  const auto is_holding = [](const ControlClient& each) {
    return each.is_holder && !each.channel->is_closed();
  };
  if (std::ranges::none_of(clients_, is_holding)) watch_clients(true);
  std::erase_if(clients_, [this](const ControlClient& client) {
    if (!client.channel->is_closed()) return false;
    if (client.is_viewer) {
      terminal_->detach(client.command);
    } else if (client.has_spawned) {
      commands_.abandon(client.command);
    }
    network_.withdraw(client.command);
    if (client.is_tied) stop_ = stop_.value_or(std::chrono::seconds(1));
    is_out_of_descriptors_ = false;
    return true;
  });
  update_hold();
  if (listener_ && !is_out_of_descriptors_)
    poller.watch(listener_, POLLIN, [this] { accept_client(); });
}

void ControlServer::update_hold() {
  follower_.set_held(std::ranges::any_of(clients_, &ControlClient::is_holder));
  const bool is_paused = std::ranges::any_of(clients_, &ControlClient::has_paused);
  if (freeze_ && !is_paused) freeze_(false);
  const bool is_frozen = is_frozen_by_request_ || is_paused;
  if (std::exchange(is_frozen_, is_frozen) != is_frozen) guest_.send(message::Freeze{is_frozen});
}

void ControlServer::accept_client() {
  if (!listener_) return;
  if (clients_.empty()) raise_descriptor_limit();
  Fd connection(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!connection) {
    is_out_of_descriptors_ = (errno == EMFILE || errno == ENFILE) && !clients_.empty();
    return;
  }
  if (const auto reason = reason_to_reject(connection, listener_))
    return reject_client(std::move(connection), *reason);
  ControlClient& client = clients_.emplace_back();
  client.command = welcome_.command = commands_.next_id();
  client.channel.emplace(
      std::move(connection), protocol::Channel::Peer::client,
      protocol::Channel::handler_for<protocol::ClientToSupervisor>([this, &client](auto&& message) {
        this->handle(client, std::forward<decltype(message)>(message));
      }));
  client.channel->send(protocol::as_message(protocol::Reply(welcome_)));
}

void ControlServer::check_owns(const ControlClient& client,
                               std::optional<protocol::CommandId> command) {
  if (command != client.command)
    fail("a control client sent a message about another client's command");
}

void ControlServer::handle(ControlClient& client, const ForGuest& message) {
  check_owns(client, protocol::command_of(message));
  client.is_viewer ? terminal_->handle(client.command, message) : guest_.send(message);
}

void ControlServer::handle(ControlClient& client, message::Spawn request) {
  check_owns(client, request.command);
  if (std::exchange(client.has_spawned, true)) fail("a control client started a second command");
  request.more_descriptors = 0;
  std::vector<Fd> descriptors;
  for (auto count = std::ranges::count(request.wiring, protocol::Wiring::descriptor); count > 0;
       --count)
    descriptors.push_back(client.channel->take_descriptor());
  try {
    if (on_taken_) fail("the sandbox waits in a server's pool, and runs nothing until it is taken");
    if (request.arguments.empty()) fail("no command was given");
    if (request.pipes.size() > protocol::kMaxArgumentPipes) fail("too many pipes were given");
    if (welcome_.is_for_copy && request.arguments.front() != plan::kGuestPath)
      fail(
          "the sandbox has been started only for `cordon cp`; start it with `cordon create` "
          "afterwards");
    if (commands_.count() >= kMaxCommands)
      fail("{} commands are running, which is the limit", kMaxCommands);
    network_.check_free_of_secrets(request.arguments);
    network_.check_free_of_secrets(request.environment);
  } catch (const Error& error) {
    return refuse_command(client, error.what());
  }
  has_attached_ |= request.has_terminal;
  commands_.spawn(std::move(request), std::move(descriptors),
                  protocol::LiveCommand::Kind::attached);
}

void ControlServer::refuse_command(ControlClient& client, const std::string& reason) {
  for (const protocol::Port port : protocol::kOutputPorts)
    client.channel->send(message::End{protocol::stream_id(client.command, port)});
  client.channel->send(message::SpawnFailed{.command = client.command, .text = reason});
}

void ControlServer::attach(ControlClient& client, const control_request::Attach& request) {
  if (std::exchange(client.has_spawned, true)) fail("a control client started a second command");
  if (terminal_ == nullptr) {
    return refuse_command(client,
                          "the sandbox has no terminal to attach to, as only `run --detach` and "
                          "an interactive agent have one; `cordon exec` opens a shell in it");
  }
  client.is_viewer = has_attached_ = true;
  terminal_->attach(client.command, *client.channel, request);
}

void ControlServer::handle(ControlClient& client, const message::Control& control) {
  const auto request = decoded<protocol::ControlRequest>(control.bytes, "a control request");
  try {
    perform(client, request);
  } catch (const Error& error) {
    client.channel->send(protocol::as_message(protocol::Reply(reply::Done{error.what()})));
  }
}

void ControlServer::perform(ControlClient& client, const protocol::ControlRequest& request) {
  const auto answer = [&client](const protocol::Reply& reply) {
    client.channel->send(protocol::as_message(reply));
  };
  const bool is_always_served = std::holds_alternative<control_request::Inspect>(request) ||
                                std::holds_alternative<control_request::Stop>(request) ||
                                std::holds_alternative<control_request::ShowPolicy>(request) ||
                                std::holds_alternative<control_request::ShowPlaces>(request);
  if (welcome_.is_for_copy && !is_always_served)
    fail("the sandbox has been started only for `cordon cp`");
  // Whatever changed it would reach a client that expects a new sandbox.
  if (on_taken_ && !is_always_served && !std::holds_alternative<control_request::Tie>(request) &&
      !std::holds_alternative<control_request::ShowPorts>(request) &&
      !std::holds_alternative<control_request::Take>(request))
    fail("the sandbox waits in a server's pool");
  const Overloaded handlers{
      [&](const control_request::Inspect& inspect) {
        client.wants_status = true;
        inspect.with_usage ? measure(client) : answer(status({}));
      },
      [&](control_request::ShowUsage /*request*/) {
        client.wants_status = false;
        measure(client);
      },
      [&](const control_request::Stop& stop) {
        const std::chrono::milliseconds grace(stop.grace_milliseconds);
        stop_ = std::min(stop_.value_or(grace), grace);
        waiting_.push_back(duplicate(client.channel->socket()));
      },
      [&](control_request::Retire retire) {
        perform(client, control_request::Stop());
        retirement_ = retire;
      },
      [&](control_request::ShowPolicy /*request*/) { answer(network_.whole_policy()); },
      [&](control_request::ShowPlaces /*request*/) { answer(places_); },
      [&](control_request::ShowPorts /*request*/) { answer(reply::Ports{network_.published()}); },
      [&](const control_request::Publish& publish) {
        answer(reply::Ports{{network_.publish(publish.port)}});
      },
      [&](control_request::Connect connect) {
        std::vector<Fd> passed;
        passed.push_back(network_.connect_inside(connect.port));
        client.channel->send(protocol::as_message(protocol::Reply(reply::Done())),
                             std::move(passed));
      },
      [&](const control_request::Allow& allow) {
        answer(reply::Done{.remarks = network_.allow(allow.rule)});
      },
      [&](const control_request::Decide& decision) {
        network_.decide(decision);
        answer(reply::Done());
      },
      [&](control_request::Detach /*request*/) {
        commands_.detach(client.command);
        answer(reply::Done());
      },
      [&](const control_request::Attach& viewer) { attach(client, viewer); },
      [&](control_request::Tie /*request*/) {
        client.is_tied = true;
        answer(reply::Done());
      },
      [&](control_request::Take /*request*/) {
        if (!on_taken_ || !client.is_tied) fail("the sandbox does not wait in this client's pool");
        on_taken_();
        on_taken_ = nullptr;
        client.is_tied = false;
        started_ = wall_clock_now();
        answer(reply::Done());
      },
      [&](const control_request::Narrow& narrowing) {
        network_.narrow(narrowing);
        answer(reply::Done());
      },
      [&](control_request::Freeze freeze) {
        is_frozen_by_request_ = freeze.is_frozen;
        update_hold();
        answer(reply::Done());
      },
      [&](control_request::Hold /*request*/) {
        client.is_holder = true;
        update_hold();
        std::vector<Fd> overlays;
        const protocol::Reply view = follower_.live_view(overlays);
        client.channel->send(protocol::as_message(view), std::move(overlays));
      },
      [&](control_request::Pause pause) {
        client.has_paused = pause.is_paused;
        update_hold();
        answer(reply::Done());
      },
      [&](const control_request::Announce& written) {
        follower_.relay(written.paths);
        answer(reply::Done());
      },
      [&](const control_request::CheckCommand& asked) {
        network_.check_command(asked.line, client.command, [answer](const std::string& refusal) {
          answer(reply::Done{refusal});
        });
      }};
  std::visit(handlers, request);
}

reply::Status ControlServer::status(message::Measured usage) const {
  return {started_, commands_.list(), network_.requests(), network_.added_rules(), usage};
}

void ControlServer::measure(ControlClient& client) {
  client.awaited_measurement = ++measurements_asked_;
  guest_.send(message::Measure{places_.home});
}

// The guest answers in order. An answer to an earlier request must not go to a later client, which
// may rely on the guest having handled all that it sent before.
void ControlServer::deliver(const message::Measured& usage) {
  ++measurements_answered_;
  for (ControlClient& client : clients_) {
    if (client.awaited_measurement == 0 || client.awaited_measurement > measurements_answered_)
      continue;
    client.awaited_measurement = 0;
    // A client takes this answer as the sign that its pause has begun.
    if (freeze_ && client.has_paused) freeze_(true);
    client.channel->send(protocol::as_message(client.wants_status ? protocol::Reply(status(usage))
                                                                  : reply::Usage{started_, usage}));
  }
}

protocol::Channel* ControlServer::client_running(std::optional<protocol::CommandId> command) {
  const auto client = std::ranges::find(clients_, command.value_or(0), &ControlClient::command);
  return client != clients_.end() && client->has_spawned && !client->is_viewer ? &*client->channel
                                                                               : nullptr;
}

void ControlServer::broadcast(const protocol::Reply& reply) {
  for (ControlClient& client : clients_) {
    if (client.has_spawned) client.channel->send(protocol::as_message(reply));
  }
}

void ControlServer::broadcast_once(const protocol::Incident& incident) {
  for (ControlClient& client : clients_) {
    if (client.has_spawned && client.sent_incidents.add(incident))
      client.channel->send(protocol::as_message(protocol::Reply(incident)));
  }
}

bool ControlServer::has_commands() const {
  return std::ranges::any_of(clients_, &ControlClient::has_spawned);
}

bool ControlServer::is_flushed() const {
  return std::ranges::all_of(clients_,
                             [](const ControlClient& each) { return each.channel->is_flushed(); });
}

}  // namespace cordon::supervisor
