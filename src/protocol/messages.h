// What the supervisor and the guest say to each other. Each message lists its fields once, in
// `fields`, for both encoding and decoding.
#pragma once

#include <array>
#include <csignal>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "sys/pty.h"

namespace cordon {

inline constexpr uint32_t kChannelVersion = 2;

// Where the guest finds its channel, and its seccomp listener if it was started with the argument.
inline constexpr int kGuestChannelFd = 3;
inline constexpr int kGuestListenerFd = 4;
inline constexpr const char* kGuestListenerArgument = "--listen";

// With one of these it first reads a GuestSetup, and confines itself: from the usual descriptor,
// from its standard input, or from a socket that it connects to.
inline constexpr const char* kGuestSetupArgument = "--setup";
inline constexpr const char* kGuestInputArgument = "--setup-from-input";
inline constexpr const char* kGuestConnectArgument = "--connect";
inline constexpr const char* kGuestSocket = "/run/cordon/channel";
// With this it calls an agent in the container beside its own, at this abstract socket, and passes
// it a channel and its root folder. When that call ends, the sandbox does.
inline constexpr const char* kGuestRelayArgument = "--call-relay";
inline constexpr const char* kRelaySocket = "cordon-relay";
inline constexpr const char* kGuestCgroups = "/run/cordon/cgroup";  // of an emulated kernel

// Without a process namespace, it leaves a keeper behind, which ends all beneath it at this signal.
inline constexpr const char* kGuestKeeperArgument = "--keep";
inline constexpr int kKeeperEndSignal = SIGHUP;

// The time of modification that marks what covers a hidden path in a container.
inline constexpr int kCoverTime = 1;

// As a command, the guest's program also does its side of `cordon cp`.
inline constexpr const char* kGuestPackArgument = "--pack";
inline constexpr const char* kGuestUnpackArgument = "--unpack";

// From outside the sandbox, this makes the guest kill every command, report as usual and leave.
inline constexpr int kGuestEndSignal = SIGTERM;

using CommandId = uint32_t;
using StreamId = uint32_t;

// Each command has five streams, with numbers that both sides can work out. The last two are those
// of a bridged connection, which has a number of its own.
enum class Port : uint32_t { input, output, errors, keyboard, screen, outward, inward };
inline constexpr uint32_t kStreamsPerCommand = 8;
constexpr StreamId stream_id(CommandId command, Port port) {
  return command * kStreamsPerCommand + static_cast<uint32_t>(port);
}

// What one of a command's three standard descriptors is connected to.
enum class Wiring : uint8_t {
  null,        // /dev/null
  descriptor,  // the next descriptor that came with the message
  stream,      // a pipe that rides the channel
  terminal,    // the command's own terminal
  output,      // the same as standard output
};
constexpr Wiring last_value(Wiring /*any*/) { return Wiring::output; }

namespace message {

// The first message in each direction.
struct Hello {
  uint32_t version = kChannelVersion;
  static auto fields(auto& self) { return std::tie(self.version); }
};

struct Spawn {
  CommandId command = 0;
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
  std::string folder;
  std::array<Wiring, 3> wiring{};
  bool has_terminal = false;
  bool foreground = false;  // else its first use of the terminal stops it, and is reported
  TerminalModes modes;
  WindowSize size;
  bool ends_sandbox = false;  // when it exits, everything else is killed and the guest leaves
  bool is_traced = false;
  bool brings_terminal = false;  // its master and slave are the last descriptors
  uint8_t more_descriptors = 0;  // that come with it, and are numbered from 3 on
  static auto fields(auto& self) {
    return std::tie(self.command, self.arguments, self.environment, self.folder, self.wiring[0],
                    self.wiring[1], self.wiring[2], self.has_terminal, self.foreground,
                    self.modes.input, self.modes.output, self.modes.local, self.modes.keys,
                    self.size.rows, self.size.columns, self.ends_sandbox, self.is_traced,
                    self.brings_terminal, self.more_descriptors);
  }
};

struct Signal {
  CommandId command = 0;
  uint8_t number = 0;
  bool whole_group = false;
  static auto fields(auto& self) { return std::tie(self.command, self.number, self.whole_group); }
};

struct Resize {
  CommandId command = 0;
  WindowSize size;
  static auto fields(auto& self) {
    return std::tie(self.command, self.size.rows, self.size.columns);
  }
};

// Gives a command its terminal's keyboard, and continues it.
struct Foreground {
  CommandId command = 0;
  static auto fields(auto& self) { return std::tie(self.command); }
};

struct SpawnFailed {
  CommandId command = 0;
  bool in_exec = false;  // else while preparing, such as entering the folder
  uint32_t error = 0;
  std::string text;
  static auto fields(auto& self) {
    return std::tie(self.command, self.in_exec, self.error, self.text);
  }
};

// A job control signal stopped a command that has a terminal.
struct Stopped {
  CommandId command = 0;
  uint8_t signal = 0;
  static auto fields(auto& self) { return std::tie(self.command, self.signal); }
};

struct Exited {
  CommandId command = 0;
  uint8_t code = 0;
  uint8_t signal = 0;          // if not 0, what killed it
  uint64_t input_used = 0;     // bytes of a streamed input that it read
  bool is_collateral = false;  // it went with the whole sandbox
  // These two cover every process that has ended in the sandbox.
  uint64_t cpu_microseconds = 0;
  uint64_t largest_process_bytes = 0;
  static auto fields(auto& self) {
    return std::tie(self.command, self.code, self.signal, self.input_used, self.is_collateral,
                    self.cpu_microseconds, self.largest_process_bytes);
  }
};

struct Data {
  StreamId stream = 0;
  std::string bytes;
  static auto fields(auto& self) { return std::tie(self.stream, self.bytes); }
};

// The receiver has passed this many bytes on, so the sender may send as many more.
struct Credit {
  StreamId stream = 0;
  uint32_t bytes = 0;
  static auto fields(auto& self) { return std::tie(self.stream, self.bytes); }
};

// The sender has no more.
struct End {
  StreamId stream = 0;
  static auto fields(auto& self) { return std::tie(self.stream); }
};

// The receiver's reader has gone.
struct Refuse {
  StreamId stream = 0;
  static auto fields(auto& self) { return std::tie(self.stream); }
};

// Comes before the first command, and again when the rules change. The gateway's socket comes with
// the first that has one.
struct OpenNetwork {
  std::string access;  // a NetworkAccess
  bool has_gateway = false;
  bool holds_connects = false;
  bool is_bridged = false;  // no socket comes, and its packets ride the channel
  static auto fields(auto& self) {
    return std::tie(self.access, self.has_gateway, self.holds_connects, self.is_bridged);
  }
};

// The guest refused a connection, or with port 0 a lookup, without troubling the gateway.
struct Blocked {
  std::string host;
  uint16_t port = 0;
  static auto fields(auto& self) { return std::tie(self.host, self.port); }
};

struct Started {
  CommandId command = 0;
  uint32_t pid = 0;
  static auto fields(auto& self) { return std::tie(self.command, self.pid); }
};

// Asks every process to end. The guest leaves when they all have.
struct Shutdown {
  bool kills = false;  // as kGuestEndSignal does, for a guest that no signal reaches
  static auto fields(auto& self) { return std::tie(self.kills); }
};

struct Measure {
  static auto fields(auto& /*self*/) { return std::tie(); }
};

struct Measured {
  uint64_t cpu_microseconds = 0;  // of the ended processes too
  uint64_t memory_bytes = 0;
  uint32_t processes = 0;
  static auto fields(auto& self) {
    return std::tie(self.cpu_microseconds, self.memory_bytes, self.processes);
  }
};

// A traced command is about to use a path.
struct Traced {
  enum class Use : uint8_t { read, write, run };
  friend constexpr Use last_value(Use /*any*/) { return Use::run; }
  Use use = Use::read;
  std::string path;  // free of links; empty if the caller forbids debuggers
  bool exists = false;
  bool has_folder = false;  // the one that holds it, or would
  std::vector<std::string> arguments;
  static auto fields(auto& self) {
    return std::tie(self.use, self.path, self.exists, self.has_folder, self.arguments);
  }
};

// A packet between the guest and the gateway, where the channel passes no descriptors.
struct Bridged {
  std::string bytes;
  uint32_t connection = 0;  // not 0 if one comes with it
  static auto fields(auto& self) { return std::tie(self.bytes, self.connection); }
};

// Only between a supervisor and its owner's other commands, which use the same frames.
struct Control {
  std::string bytes;
  static auto fields(auto& self) { return std::tie(self.bytes); }
};

// Stands for the end of a channel that cannot be closed.
struct Goodbye {
  static auto fields(auto& /*self*/) { return std::tie(); }
};

// Stops every process, or continues them. No guard rests on it.
struct Freeze {
  bool is_frozen = false;
  static auto fields(auto& self) { return std::tie(self.is_frozen); }
};

}  // namespace message

// A message's place in this list is its number on the wire: add new ones at the end.
using Message =
    std::variant<message::Hello, message::Spawn, message::Signal, message::Resize,
                 message::Foreground, message::SpawnFailed, message::Stopped, message::Exited,
                 message::Data, message::Credit, message::End, message::Refuse,
                 message::OpenNetwork, message::Blocked, message::Started, message::Shutdown,
                 message::Measure, message::Measured, message::Traced, message::Control,
                 message::Bridged, message::Goodbye, message::Freeze>;

// The command that a message is about, if any.
inline std::optional<CommandId> command_of(const Message& message) {
  return std::visit(
      [](const auto& body) -> std::optional<CommandId> {
        if constexpr (requires { body.command; }) return body.command;
        if constexpr (requires { body.stream; }) {
          if (static_cast<Port>(body.stream % kStreamsPerCommand) < Port::outward)
            return body.stream / kStreamsPerCommand;
        }
        return std::nullopt;
      },
      message);
}

}  // namespace cordon
