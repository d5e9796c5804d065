#include "supervisor/commands.h"

#include <algorithm>

#include "base/overloaded.h"
#include "base/path.h"
#include "base/wall_clock.h"
#include "sys/debug_log.h"
#include "sys/subprocess.h"

namespace cordon::supervisor {

protocol::CommandId Commands::next_id() {
  do {
    last_id_ = last_id_ % (UINT32_MAX / protocol::kStreamsPerCommand) + 1;
  } while (running_.contains(last_id_));
  return last_id_;
}

std::vector<std::string> Commands::environment(const std::vector<std::string>& added) const {
  std::vector<std::string> all;
  all.reserve(plan_.environment.size() + added.size());
  for (const policy::Variable& variable : plan_.environment)
    all.push_back(variable.name + "=" + variable.value.value_or(""));
  return with_changes(std::move(all), added);
}

void Commands::spawn(message::Spawn request, std::vector<Fd> descriptors,
                     protocol::LiveCommand::Kind kind) {
  if (kind != protocol::LiveCommand::Kind::main) before_attached_(request.command);
  const plan::UserPlan& users = plan_.users;
  const auto sets_home = [](const std::string& variable) { return variable.starts_with("HOME="); };
  const bool is_default = request.user.name.empty();
  request.user = {.name = is_default ? users.command_user : request.user.name,
                  .has_sudo = users.has_sudo,
                  .keeps_home = users.has_fixed_home || (is_default && users.home_owner) ||
                                std::ranges::any_of(request.environment, sets_home),
                  .added_account = users.added_account,
                  .added_group = users.added_group,
                  .has_others_variables = users.home_owner.has_value()};
  if (!users.image_workdir.empty() &&
      (request.prefers_image_workdir || kind == protocol::LiveCommand::Kind::main)) {
    request.directory = users.image_workdir;
    request.environment.push_back("PWD=" + request.directory);
  }
  request.environment = environment(request.environment);
  const auto& added = plan_.network.added_arguments;
  if (const auto found = added.find(std::string(base_name(request.arguments.at(0))));
      found != added.end()) {
    request.arguments.insert(request.arguments.begin() + 1, found->second.begin(),
                             found->second.end());
  }
  request.ends_sandbox = kind == protocol::LiveCommand::Kind::main;
  request.is_traced = plan_.filter.trace;
  request.brings_terminal = false;
  protocol::LiveCommand& command =
      running_[request.command] = {request.command, kind, request.arguments, wall_clock_now()};
  log_.command(command, request);
  // A first word with an equals sign is a misplaced variable, whose value may be a key.
  const std::string_view program = command.arguments.front();
  debug("starting command {}: {}", command.id, base_name(program.substr(0, program.find('='))));
  if (!plan_.jail.has_mounts) relocate(request, descriptors);
  guest_.send(request, std::move(descriptors));

  // Keep only enough of the arguments to identify the command in a listing.
  constexpr size_t kMaxShown = 32;
  constexpr size_t kMaxShownLength = 200;
  command.arguments.resize(std::min(command.arguments.size(), kMaxShown));
  for (std::string& argument : command.arguments) argument = argument.substr(0, kMaxShownLength);
}

// For a backend without mounts: translates paths, and opens the pty here. The host's /dev/pts also
// holds the user's other terminals, so the guest gets no Landlock rule for it.
void Commands::relocate(message::Spawn& request, std::vector<Fd>& descriptors) const {
  // Clients know the home by its path inside already.
  const auto inside_path = [this, home = plan_.inside_path(plan_.home_inside)](const auto& path) {
    return is_within(path, home) ? path : plan_.inside_path(path);
  };
  request.directory = inside_path(request.directory);
  if (request.arguments.at(0) == plan::kGuestPath) {
    for (std::string& argument : request.arguments) {
      if (argument.starts_with('/')) argument = inside_path(argument);
    }
  }
  if (!request.has_terminal) return;
  Pty terminal = open_pty(request.modes, request.size);
  descriptors.push_back(std::move(terminal.master));
  descriptors.push_back(std::move(terminal.slave));
  request.brings_terminal = true;
}

void Commands::note(const protocol::CommandEvent& event) {
  const auto found = running_.find(protocol::command_of(event).value());
  if (found == running_.end()) return;
  std::visit(Overloaded{[&](const message::Started& started) { found->second.pid = started.pid; },
                        [](const message::Stopped& /*stopped*/) {},
                        [&](const message::Exited& exited) {
                          log_.exit(exited);
                          running_.erase(found);
                        },
                        [&](const message::SpawnFailed& failure) {
                          log_.exit(failure, found->second.arguments.front());
                          running_.erase(found);
                        }},
             event);
}

void Commands::detach(protocol::CommandId id) {
  if (const auto found = running_.find(id); found != running_.end())
    found->second.kind = protocol::LiveCommand::Kind::detached;
}

void Commands::abandon(protocol::CommandId id) {
  if (const auto found = running_.find(id); found != running_.end()) {
    if (found->second.kind == protocol::LiveCommand::Kind::detached) return;
    guest_.send(message::Signal{id, SIGKILL, true});
  }
  for (const protocol::Port port : protocol::kOutputPorts)
    guest_.send(message::Refuse{protocol::stream_id(id, port)});
}

std::vector<protocol::LiveCommand> Commands::list() const {
  std::vector<protocol::LiveCommand> all;
  all.reserve(running_.size());
  for (const auto& [id, command] : running_) all.push_back(command);
  return all;
}

}  // namespace cordon::supervisor
