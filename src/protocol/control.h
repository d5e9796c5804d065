// What a live sandbox's supervisor and its owner's other commands say to each other, beside the
// channel's own messages about a command, which the supervisor passes on.
//
// A sandbox outlives an upgrade, and must then be listed and stopped. So these keep their numbers
// and fields whatever the channel's version: message::Hello and Control, order::Inspect and Stop,
// and reply::Welcome, Done and Status.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "protocol/channel.h"
#include "protocol/outcome.h"
#include "protocol/gateway_setup.h"
#include "policy/stored_assignment.h"
#include "base/codec.h"

namespace cordon {

// In the sandbox's folder.
inline constexpr const char* kControlSocket = "control";

struct LiveCommand {
  enum class Kind : uint8_t { main, attached, detached };
  friend constexpr Kind last_value(Kind /*any*/) { return Kind::detached; }
  CommandId id = 0;
  Kind kind = Kind::main;
  std::vector<std::string> arguments;
  int64_t started = 0;
  uint32_t pid = 0;  // inside
  static auto fields(auto& self) {
    return std::tie(self.id, self.kind, self.arguments, self.started, self.pid);
  }
};

inline std::string_view name_of(LiveCommand::Kind kind) {
  return std::array{"main", "attached", "detached"}.at(static_cast<size_t>(kind));
}

// Connections, or a command, that wait for the user's answer.
struct WaitingRequest {
  std::string id;  // random, so that the workload cannot print a notice that has it
  std::string destination;
  std::string reason;
  int64_t since = 0;
  static auto fields(auto& self) {
    return std::tie(self.id, self.destination, self.reason, self.since);
  }

  // A command stands in the place of the destination, after this.
  static constexpr std::string_view kCommandMark = "$ ";
  // "reach example.com:443" or "run `git push`"
  [[nodiscard]] std::string wish() const {
    return destination.starts_with(kCommandMark)
               ? "run `" + destination.substr(kCommandMark.size()) + "`"
               : "reach " + destination;
  }
};

namespace order {

struct Inspect {
  bool measures = false;
  static auto fields(auto& self) { return std::tie(self.measures); }
};

// The answer is the connection's end, which comes when the sandbox is free for other commands.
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

// The visitor's command may outlive the visitor.
struct Detach {
  static auto fields(auto& /*self*/) { return std::tie(); }
};

struct ShowPolicy {
  static auto fields(auto& /*self*/) { return std::tie(); }
};

// Holds a shell's text against the policy's command rules. The answer may wait for the user.
struct Vet {
  std::string line;
  static auto fields(auto& self) { return std::tie(self.line); }
};

// Takes from what the network's rules allow, in the place of the last such order.
struct Narrow {
  bool is_listed = false;  // then nothing but `only` stays
  std::vector<std::string> only;
  std::vector<std::string> deny;
  static auto fields(auto& self) { return std::tie(self.is_listed, self.only, self.deny); }
};

// The sandbox stops when the visitor leaves.
struct Tie {
  static auto fields(auto& /*self*/) { return std::tie(); }
};

using Freeze = message::Freeze;

}  // namespace order

using Order = std::variant<order::Inspect, order::Stop, order::Allow, order::Decide, order::Detach,
                           order::ShowPolicy, order::Vet, order::Narrow, order::Freeze, order::Tie>;

namespace reply {

struct Welcome {
  CommandId command = 0;  // for the one command that this visitor may start
  bool is_detached = false;
  bool passes_descriptors = false;
  uint32_t uid = 0;  // the workload's, on the host
  uint32_t gid = 0;
  std::string workdir;
  std::string follows_within;  // if not empty, a caller in this folder starts where it is
  bool is_for_copy = false;
  static auto fields(auto& self) {
    return std::tie(self.is_for_copy, self.command, self.is_detached, self.passes_descriptors,
                    self.uid, self.gid, self.workdir, self.follows_within);
  }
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
  message::Measured usage;
  static auto fields(auto& self) {
    return std::tie(self.started, self.commands, self.requests, self.added_rules, self.usage);
  }
};

// With the rules that were added since the start.
struct WholePolicy {
  std::vector<StoredAssignment> assignments;
  std::vector<std::string> files;
  std::string folder;  // that its relative paths start from
  static auto fields(auto& self) { return std::tie(self.assignments, self.files, self.folder); }
};

// The rest come unasked, to a visitor whose command runs.

struct Alert {
  std::string text;
  static auto fields(auto& self) { return std::tie(self.text); }
};

// Why the whole sandbox is ending.
struct Ending {
  Outcome outcome;
  static auto fields(auto& self) {
    return std::tie(self.outcome.kind, self.outcome.exit_code, self.outcome.message);
  }
};

}  // namespace reply

using Reply = std::variant<reply::Welcome, reply::Done, reply::Status, reply::Alert, reply::Ending,
                           Incident, reply::WholePolicy>;

inline message::Control as_message(const Order& order) { return {encoded(order)}; }
inline message::Control as_message(const Reply& reply) { return {encoded(reply)}; }

}  // namespace cordon
