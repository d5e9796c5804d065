#include "supervisor/reception.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "sys/local_socket.h"
#include "base/wall_clock.h"

namespace cordon {
namespace {

constexpr size_t kMostCommands = 1000;

// The state directory is closed to other users and to its own sandboxes. But a sandbox of another
// state directory may be shown this one, and has the owner's uid. Such a peer is recognized by its
// network namespace, as no sandbox shares the host's.
std::optional<std::string> objection_to(FdRef connection, FdRef listener) {
  if (peer_of(connection).uid != geteuid()) return "the sandbox belongs to another user";
  if (network_of(connection) == network_of(listener)) return std::nullopt;
  return "a sandbox accepts no control requests from inside a sandbox, or from another network namespace";
}

void turn_away(Fd connection, const std::string& reason) {
  Channel channel(std::move(connection), Channel::Peer::visitor, nullptr);
  channel.send(as_message(Reply(reply::Done{reason})));
  channel.flush();
}

}  // namespace

Reception::Reception(FdRef folder, reply::Welcome welcome, Channel& guest, Commands& commands,
                     Network& network)
    : folder_(folder),
      welcome_(std::move(welcome)),
      guest_(guest),
      commands_(commands),
      network_(network),
      listener_(listen_in(folder, kControlSocket)),
      started_(wall_clock_now()) {}

Reception::~Reception() {
  close();
  for (const Visitor& visitor : visitors_) network_.withdraw(visitor.command);
}

void Reception::close() {
  if (listener_) unlinkat(folder_.get(), kControlSocket, 0);
  listener_.close();
}

void Reception::watch(Poller& poller) {
  const auto has_room = [this] { return guest_.backlog() < 2 * kBusyBacklog; };
  for (Visitor& visitor : visitors_) {
    if (has_room()) visitor.channel->watch(poller, has_room);
  }
  std::erase_if(visitors_, [this](const Visitor& visitor) {
    if (!visitor.channel->is_closed()) return false;
    if (visitor.has_spawned) commands_.abandon(visitor.command);
    network_.withdraw(visitor.command);
    if (visitor.is_tied) stop_ = stop_.value_or(std::chrono::seconds(1));
    is_out_of_descriptors_ = false;
    return true;
  });
  if (listener_ && !is_out_of_descriptors_)
    poller.watch(listener_, POLLIN, [this] { accept_visitor(); });
}

void Reception::accept_visitor() {
  if (!listener_) return;
  if (visitors_.empty()) raise_descriptor_limit();
  Fd connection(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!connection) {
    is_out_of_descriptors_ = (errno == EMFILE || errno == ENFILE) && !visitors_.empty();
    return;
  }
  if (const auto objection = objection_to(connection, listener_))
    return turn_away(std::move(connection), *objection);
  Visitor& visitor = visitors_.emplace_back();
  visitor.command = welcome_.command = commands_.next_id();
  visitor.channel.emplace(std::move(connection), Channel::Peer::visitor,
                          [this, &visitor](Message& message) { handle(visitor, message); });
  visitor.channel->send(as_message(Reply(welcome_)));
}

void Reception::handle(Visitor& visitor, Message& message) {
  if (const auto* control = std::get_if<message::Control>(&message))
    return obey(visitor, decoded<Order>(control->bytes, "a control request"));
  if (command_of(message) != visitor.command) fail("a control client sent a message about another client's command");
  if (auto* request = std::get_if<message::Spawn>(&message)) return spawn(visitor, *request);
  const bool is_the_guests = std::holds_alternative<message::Exited>(message) ||
                             std::holds_alternative<message::Started>(message) ||
                             std::holds_alternative<message::Stopped>(message) ||
                             std::holds_alternative<message::SpawnFailed>(message);
  if (is_the_guests) fail("a control client sent a message that only a guest may send");
  guest_.send(message);
}

void Reception::spawn(Visitor& visitor, message::Spawn& request) {
  if (std::exchange(visitor.has_spawned, true)) fail("a control client started a second command");
  request.more_descriptors = 0;
  std::vector<Fd> descriptors;
  for (auto count = std::ranges::count(request.wiring, Wiring::descriptor); count > 0; --count)
    descriptors.push_back(visitor.channel->take_descriptor());
  try {
    if (request.arguments.empty()) fail("no command was given");
    if (welcome_.is_for_copy && request.arguments.front() != kGuestPath)
      fail(
          "the sandbox has been started only for `cordon cp`; start it with `cordon create` "
          "afterwards");
    if (commands_.count() >= kMostCommands)
      fail("{} commands are running, which is the limit", kMostCommands);
    network_.check_free_of_secrets(request.arguments);
    network_.check_free_of_secrets(request.environment);
  } catch (const Error& error) {
    for (const Port port : {Port::output, Port::errors, Port::screen})
      visitor.channel->send(message::End{stream_id(request.command, port)});
    return visitor.channel->send(
        message::SpawnFailed{.command = request.command, .text = error.what()});
  }
  commands_.spawn(std::move(request), std::move(descriptors), LiveCommand::Kind::attached);
}

void Reception::obey(Visitor& visitor, const Order& order) {
  if (const auto* inspect = std::get_if<order::Inspect>(&order)) {
    visitor.wants_usage = inspect->measures;
    return inspect->measures ? guest_.send(message::Measure())
                             : visitor.channel->send(as_message(Reply(status({}))));
  }
  if (const auto* stop = std::get_if<order::Stop>(&order)) {
    const std::chrono::milliseconds grace(stop->grace_milliseconds);
    stop_ = std::min(stop_.value_or(grace), grace);
    return waiting_.push_back(duplicate(visitor.channel->socket()));
  }
  if (std::holds_alternative<order::ShowPolicy>(order))
    return visitor.channel->send(as_message(Reply(network_.whole_policy())));
  reply::Done done;
  try {
    if (welcome_.is_for_copy) fail("the sandbox has been started only for `cordon cp`");
    if (const auto* allow = std::get_if<order::Allow>(&order))
      done.remarks = network_.allow(allow->rule);
    if (const auto* decision = std::get_if<order::Decide>(&order)) network_.decide(*decision);
    if (std::holds_alternative<order::Detach>(order)) commands_.detach(visitor.command);
    if (std::holds_alternative<order::Tie>(order)) visitor.is_tied = true;
    if (const auto* narrowing = std::get_if<order::Narrow>(&order)) network_.narrow(*narrowing);
    if (const auto* freeze = std::get_if<order::Freeze>(&order)) guest_.send(*freeze);
    if (const auto* vet = std::get_if<order::Vet>(&order)) {
      return network_.vet(vet->line, visitor.command, [&visitor](const std::string& refusal) {
        visitor.channel->send(as_message(Reply(reply::Done{refusal})));
      });
    }
  } catch (const Error& error) {
    done.error = error.what();
  }
  visitor.channel->send(as_message(Reply(done)));
}

reply::Status Reception::status(message::Measured usage) const {
  return {started_, commands_.list(), network_.requests(), network_.added_rules(), usage};
}

bool Reception::route(const Message& message) {
  if (const auto* usage = std::get_if<message::Measured>(&message)) {
    for (Visitor& visitor : visitors_) {
      if (std::exchange(visitor.wants_usage, false))
        visitor.channel->send(as_message(Reply(status(*usage))));
    }
    return true;
  }
  const auto visitor =
      std::ranges::find(visitors_, command_of(message).value_or(0), &Visitor::command);
  if (visitor == visitors_.end() || !visitor->has_spawned) return false;
  visitor->channel->send(message);
  return true;
}

void Reception::tell(const Reply& reply) {
  for (Visitor& visitor : visitors_) {
    if (visitor.has_spawned) visitor.channel->send(as_message(reply));
  }
}

void Reception::tell_once(const Incident& incident) {
  for (Visitor& visitor : visitors_) {
    if (visitor.has_spawned && visitor.told.add(incident))
      visitor.channel->send(as_message(Reply(incident)));
  }
}

bool Reception::has_commands() const {
  return std::ranges::any_of(visitors_, &Visitor::has_spawned);
}

bool Reception::is_flushed() const {
  return std::ranges::all_of(visitors_,
                             [](const Visitor& each) { return each.channel->is_flushed(); });
}

}  // namespace cordon
