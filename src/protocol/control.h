// The control protocol between a live sandbox's supervisor and other `cordon` commands. The same
// connection also carries the channel's messages about a command, which the supervisor relays.
//
// A sandbox that outlives an upgrade of Cordon must still be listed and stopped. So these messages
// keep their numbers and fields in every channel version: message::Hello and Control,
// control_request::Inspect and Stop, and reply::Welcome, Done and Status.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "base/codec.h"
#include "policy/stored_assignment.h"
#include "protocol/channel.h"
#include "protocol/gateway_setup.h"
#include "protocol/outcome.h"

namespace cordon::protocol {

// The socket's name in the sandbox's directory.
inline constexpr const char* kControlSocket = "control";

struct LiveCommand {
  enum class Kind : uint8_t { main, attached, detached };
  friend constexpr Kind last_value(Kind /*any*/) { return Kind::detached; }
  CommandId id = 0;
  Kind kind = Kind::main;
  std::vector<std::string> arguments;
  int64_t started = 0;
  uint32_t pid = 0;  // as seen inside the sandbox
  static auto fields(auto& self) {
    return std::tie(self.id, self.kind, self.arguments, self.started, self.pid);
  }
};

inline std::string_view name_of(LiveCommand::Kind kind) {
  return std::array{"main", "attached", "detached"}.at(static_cast<size_t>(kind));
}

// A connection or a command that waits for the user's approval.
struct WaitingRequest {
  std::string id;  // random, so that the workload cannot forge a notice with a valid id
  std::string destination;
  std::string reason;
  int64_t since = 0;
  static auto fields(auto& self) {
    return std::tie(self.id, self.destination, self.reason, self.since);
  }

  // For a command, `destination` holds this prefix followed by the command line.
  static constexpr std::string_view kCommandPrefix = "$ ";
  // "reach example.com:443" or "run `git push`"
  [[nodiscard]] std::string action_text() const {
    return destination.starts_with(kCommandPrefix)
               ? "run `" + destination.substr(kCommandPrefix.size()) + "`"
               : "reach " + destination;
  }
};

// A server inside, and where the host reaches it.
struct PublishedPort {
  uint16_t port = 0;
  uint16_t host_port = 0;
  std::string at;  // "localhost:8080"
  static auto fields(auto& self) { return std::tie(self.port, self.host_port, self.at); }

  [[nodiscard]] std::string url() const { return "http://" + at; }
};

namespace control_request {

struct Inspect {
  bool with_usage = false;
  static auto fields(auto& self) { return std::tie(self.with_usage); }
};

// There is no reply: the connection closes once the supervisor has released the sandbox's lock.
struct Stop {
  uint64_t grace_milliseconds = 0;
  static auto fields(auto& self) { return std::tie(self.grace_milliseconds); }
};

struct Allow {
  std::string rule;
  static auto fields(auto& self) { return std::tie(self.rule); }
};

struct Decide {
  std::string id;
  bool is_yes = false;
  bool is_lasting = false;
  static auto fields(auto& self) { return std::tie(self.id, self.is_yes, self.is_lasting); }
};

// Lets the client's command outlive the client's connection.
struct Detach {
  static auto fields(auto& /*self*/) { return std::tie(); }
};

struct ShowPolicy {
  static auto fields(auto& /*self*/) { return std::tie(); }
};

// Checks a shell command line against the policy's command rules. The reply may wait for the user.
struct CheckCommand {
  std::string line;
  static auto fields(auto& self) { return std::tie(self.line); }
};

// Restricts what the network rules allow. Replaces any earlier Narrow request.
struct Narrow {
  bool is_listed = false;  // if set, only the hosts in `only` stay allowed
  std::vector<std::string> only;
  std::vector<std::string> deny;
  static auto fields(auto& self) { return std::tie(self.is_listed, self.only, self.deny); }
};

// In place of a Spawn: joins the shared terminal, as if that were the client's own command.
struct Attach {
  WindowSize size;
  bool can_suspend = false;  // the client acts on message::Stopped
  static auto fields(auto& self) {
    return std::tie(self.size.rows, self.size.columns, self.can_suspend);
  }
};

// Makes the sandbox stop when the client disconnects.
struct Tie {
  static auto fields(auto& /*self*/) { return std::tie(); }
};

// Stops every process of the sandbox, or continues them.
struct Freeze {
  bool is_frozen = false;
  static auto fields(auto& self) { return std::tie(self.is_frozen); }
};

// Gives the client the sandbox's trees until it disconnects. The reply is a LiveView.
struct Hold {
  static auto fields(auto& /*self*/) { return std::tie(); }
};

// As Freeze, for a holder, and only until it disconnects.
struct Pause {
  bool is_paused = false;
  static auto fields(auto& self) { return std::tie(self.is_paused); }
};

// A holder has written these files; see message::Touch.
struct Announce {
  std::vector<std::string> paths;
  static auto fields(auto& self) { return std::tie(self.paths); }
};

struct ShowPlaces {
  static auto fields(auto& /*self*/) { return std::tie(); }
};

// Adds a port, written as for --publish. The reply is a Ports with just that one.
struct Publish {
  std::string port;
  static auto fields(auto& self) { return std::tie(self.port); }
};

struct ShowPorts {
  static auto fields(auto& /*self*/) { return std::tie(); }
};

// Connects to a port inside, under the rules of --publish. The reply is a Done with the socket,
// which reads EOF at once if nothing listens on that port.
struct Connect {
  uint16_t port = 0;
  static auto fields(auto& self) { return std::tie(self.port); }
};

// Puts a sandbox that waits in a server's pool to use. It undoes the client's Tie.
struct Take {
  static auto fields(auto& /*self*/) { return std::tie(); }
};

struct ShowUsage {
  static auto fields(auto& /*self*/) { return std::tie(); }
};

// Stops the sandbox at once. Its supervisor then removes it, unless it holds work or is remote.
struct Retire {
  bool keeps_spares = false;  // its unchanged trees may serve a later sandbox
  static auto fields(auto& self) { return std::tie(self.keeps_spares); }
};

}  // namespace control_request

using ControlRequest =
    std::variant<control_request::Inspect, control_request::Stop, control_request::Allow,
                 control_request::Decide, control_request::Detach, control_request::ShowPolicy,
                 control_request::CheckCommand, control_request::Narrow, control_request::Freeze,
                 control_request::Tie, control_request::Hold, control_request::Pause,
                 control_request::Announce, control_request::ShowPlaces, control_request::Publish,
                 control_request::ShowPorts, control_request::Attach, control_request::Connect,
                 control_request::Take, control_request::ShowUsage, control_request::Retire>;

namespace reply {

struct Welcome {
  CommandId command = 0;  // the id of the one command that this client may start
  bool is_detached = false;
  bool passes_descriptors = false;
  uint32_t uid = 0;  // the workload's, on the host
  uint32_t gid = 0;
  std::string workdir;
  // If not empty, a client whose working directory is beneath this one starts its command there.
  std::string follows_within;
  bool is_for_copy = false;
  static auto fields(auto& self) {
    return std::tie(self.is_for_copy, self.command, self.is_detached, self.passes_descriptors,
                    self.uid, self.gid, self.workdir, self.follows_within);
  }
};

struct Places {
  std::string workspace;
  std::string home;  // as a command sees it
  static auto fields(auto& self) { return std::tie(self.workspace, self.home); }
};

struct Ports {
  std::vector<PublishedPort> list;
  static auto fields(auto& self) { return std::tie(self.list); }
};

struct Done {
  std::string error;
  std::vector<std::string> remarks;
  static auto fields(auto& self) { return std::tie(self.error, self.remarks); }
};

struct Status {
  int64_t started = 0;
  std::vector<LiveCommand> commands;
  std::vector<WaitingRequest> requests;
  std::vector<std::string> added_rules;
  message::Measured usage;  // only the fields that every release has
  static auto fields(auto& self) {
    return std::tie(self.started, self.commands, self.requests, self.added_rules,
                    self.usage.cpu_microseconds, self.usage.memory_bytes, self.usage.processes);
  }
};

struct Usage {
  int64_t started = 0;
  message::Measured measured;  // the disk is the one that holds the home
  static auto fields(auto& self) { return std::tie(self.started, self.measured); }
};

// Includes the rules that were added since the start.
struct WholePolicy {
  std::vector<policy::StoredAssignment> assignments;
  std::vector<std::string> files;
  std::string directory;  // the base of the policy's relative paths
  static auto fields(auto& self) { return std::tie(self.assignments, self.files, self.directory); }
};

// What it takes to write the trees of a running sandbox.
struct LiveView {
  bool follows = false;
  bool shows_open_files = false;
  bool relays_events = false;
  bool is_remote = false;
  uint32_t uid = 0;  // the workload's, inside
  uint32_t gid = 0;
  uint32_t guest = 0;  // its pid
  int64_t run_started = 0;
  std::string home;                 // where the private home is mounted; empty if it is not
  std::vector<std::string> mounts;  // their targets
  // The storage of each tree with layers. Their overlays come with the reply, in this order.
  std::vector<std::string> overlays;
  static auto fields(auto& self) {
    return std::tie(self.follows, self.shows_open_files, self.relays_events, self.is_remote,
                    self.uid, self.gid, self.guest, self.run_started, self.home, self.mounts,
                    self.overlays);
  }
};

// The remaining replies are sent unsolicited, to a client that has started a command.

struct Alert {
  std::string text;
  static auto fields(auto& self) { return std::tie(self.text); }
};

// Why the whole sandbox is ending.
struct Ending {
  Outcome outcome;
  static auto fields(auto& self) { return std::tie(self.outcome); }
};

}  // namespace reply

using Reply =
    std::variant<reply::Welcome, reply::Done, reply::Status, reply::Alert, reply::Ending, Incident,
                 reply::WholePolicy, reply::LiveView, reply::Places, reply::Ports, reply::Usage>;

inline message::Control as_message(const ControlRequest& control_request) {
  return {encoded(control_request)};
}
inline message::Control as_message(const Reply& reply) { return {encoded(reply)}; }

}  // namespace cordon::protocol

namespace cordon {
namespace control_request = protocol::control_request;
namespace reply = protocol::reply;
}  // namespace cordon
