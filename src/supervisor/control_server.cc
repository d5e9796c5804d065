#include "supervisor/control_server.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "base/wall_clock.h"
#include "sys/local_socket.h"

namespace cordon {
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
  Channel channel(std::move(connection), Channel::Peer::client, nullptr);
  channel.send(as_message(Reply(reply::Done{reason})));
  channel.flush();
}

}  // namespace

ControlServer::ControlServer(FdRef directory, reply::Welcome welcome, Channel& guest,
                             Commands& commands, Network& network)
    : directory_(directory),
      welcome_(std::move(welcome)),
      guest_(guest),
      commands_(commands),
      network_(network),
      listener_(listen_in(directory, kControlSocket)),
      started_(wall_clock_now()) {}

ControlServer::~ControlServer() {
  close();
  for (const ControlClient& client : clients_) network_.withdraw(client.command);
}

void ControlServer::close() {
  if (listener_) unlinkat(directory_.get(), kControlSocket, 0);
  listener_.close();
}

void ControlServer::watch(Poller& poller) {
  const auto has_room = [this] { return guest_.backlog() < 2 * kBusyBacklog; };
  for (ControlClient& client : clients_) {
    if (has_room()) client.channel->watch(poller, has_room);
  }
  std::erase_if(clients_, [this](const ControlClient& client) {
    if (!client.channel->is_closed()) return false;
    if (client.has_spawned) commands_.abandon(client.command);
    network_.withdraw(client.command);
    if (client.is_tied) stop_ = stop_.value_or(std::chrono::seconds(1));
    is_out_of_descriptors_ = false;
    return true;
  });
  if (listener_ && !is_out_of_descriptors_)
    poller.watch(listener_, POLLIN, [this] { accept_client(); });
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
  ControlClient& control_client = clients_.emplace_back();
  control_client.command = welcome_.command = commands_.next_id();
  control_client.channel.emplace(
      std::move(connection), Channel::Peer::client,
      [this, &control_client](Message& message) { handle(control_client, message); });
  control_client.channel->send(as_message(Reply(welcome_)));
}

void ControlServer::handle(ControlClient& client, Message& message) {
  if (const auto* control = std::get_if<message::Control>(&message))
    return handle_request(client, decoded<ControlRequest>(control->bytes, "a control request"));
  if (command_of(message) != client.command)
    fail("a control client sent a message about another client's command");
  if (auto* request = std::get_if<message::Spawn>(&message)) return spawn(client, *request);
  const bool is_guest_only = std::holds_alternative<message::Exited>(message) ||
                             std::holds_alternative<message::Started>(message) ||
                             std::holds_alternative<message::Stopped>(message) ||
                             std::holds_alternative<message::SpawnFailed>(message);
  if (is_guest_only) fail("a control client sent a message that only a guest may send");
  guest_.send(message);
}

void ControlServer::spawn(ControlClient& client, message::Spawn& request) {
  if (std::exchange(client.has_spawned, true)) fail("a control client started a second command");
  request.more_descriptors = 0;
  std::vector<Fd> descriptors;
  for (auto count = std::ranges::count(request.wiring, Wiring::descriptor); count > 0; --count)
    descriptors.push_back(client.channel->take_descriptor());
  try {
    if (request.arguments.empty()) fail("no command was given");
    if (welcome_.is_for_copy && request.arguments.front() != kGuestPath)
      fail(
          "the sandbox has been started only for `cordon cp`; start it with `cordon create` "
          "afterwards");
    if (commands_.count() >= kMaxCommands)
      fail("{} commands are running, which is the limit", kMaxCommands);
    network_.check_free_of_secrets(request.arguments);
    network_.check_free_of_secrets(request.environment);
  } catch (const Error& error) {
    for (const Port port : {Port::output, Port::errors, Port::screen})
      client.channel->send(message::End{stream_id(request.command, port)});
    return client.channel->send(
        message::SpawnFailed{.command = request.command, .text = error.what()});
  }
  commands_.spawn(std::move(request), std::move(descriptors), LiveCommand::Kind::attached);
}

void ControlServer::handle_request(ControlClient& client, const ControlRequest& control_request) {
  if (const auto* inspect = std::get_if<control_request::Inspect>(&control_request)) {
    client.wants_usage = inspect->with_usage;
    return inspect->with_usage ? guest_.send(message::Measure())
                               : client.channel->send(as_message(Reply(status({}))));
  }
  if (const auto* stop = std::get_if<control_request::Stop>(&control_request)) {
    const std::chrono::milliseconds grace(stop->grace_milliseconds);
    stop_ = std::min(stop_.value_or(grace), grace);
    return waiting_.push_back(duplicate(client.channel->socket()));
  }
  if (std::holds_alternative<control_request::ShowPolicy>(control_request))
    return client.channel->send(as_message(Reply(network_.whole_policy())));
  reply::Done done;
  try {
    if (welcome_.is_for_copy) fail("the sandbox has been started only for `cordon cp`");
    if (const auto* allow = std::get_if<control_request::Allow>(&control_request))
      done.remarks = network_.allow(allow->rule);
    if (const auto* decision = std::get_if<control_request::Decide>(&control_request))
      network_.decide(*decision);
    if (std::holds_alternative<control_request::Detach>(control_request))
      commands_.detach(client.command);
    if (std::holds_alternative<control_request::Tie>(control_request)) client.is_tied = true;
    if (const auto* narrowing = std::get_if<control_request::Narrow>(&control_request))
      network_.narrow(*narrowing);
    if (const auto* freeze = std::get_if<control_request::Freeze>(&control_request))
      guest_.send(*freeze);
    if (const auto* check_command = std::get_if<control_request::CheckCommand>(&control_request)) {
      return network_.check_command(check_command->line, client.command,
                                    [&client](const std::string& refusal) {
                                      client.channel->send(as_message(Reply(reply::Done{refusal})));
                                    });
    }
  } catch (const Error& error) {
    done.error = error.what();
  }
  client.channel->send(as_message(Reply(done)));
}

reply::Status ControlServer::status(message::Measured usage) const {
  return {started_, commands_.list(), network_.requests(), network_.added_rules(), usage};
}

bool ControlServer::route(const Message& message) {
  if (const auto* usage = std::get_if<message::Measured>(&message)) {
    for (ControlClient& client : clients_) {
      if (std::exchange(client.wants_usage, false))
        client.channel->send(as_message(Reply(status(*usage))));
    }
    return true;
  }
  const auto client =
      std::ranges::find(clients_, command_of(message).value_or(0), &ControlClient::command);
  if (client == clients_.end() || !client->has_spawned) return false;
  client->channel->send(message);
  return true;
}

void ControlServer::broadcast(const Reply& reply) {
  for (ControlClient& client : clients_) {
    if (client.has_spawned) client.channel->send(as_message(reply));
  }
}

void ControlServer::broadcast_once(const Incident& incident) {
  for (ControlClient& client : clients_) {
    if (client.has_spawned && client.sent_incidents.add(incident))
      client.channel->send(as_message(Reply(incident)));
  }
}

bool ControlServer::has_commands() const {
  return std::ranges::any_of(clients_, &ControlClient::has_spawned);
}

bool ControlServer::is_flushed() const {
  return std::ranges::all_of(clients_,
                             [](const ControlClient& each) { return each.channel->is_flushed(); });
}

}  // namespace cordon
