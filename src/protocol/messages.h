// The messages between the supervisor and the guest. Each message lists its fields once, in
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

#include "protocol/hooks.h"
#include "sys/pty.h"

namespace cordon::protocol {

inline constexpr uint32_t kChannelVersion = 5;

// The guest inherits its channel on the first descriptor, and with kGuestListenerArgument its
// seccomp listener on the second.
inline constexpr int kGuestChannelFd = 3;
inline constexpr int kGuestListenerFd = 4;
inline constexpr const char* kGuestListenerArgument = "--listen";
// The same, for a guest that must not pause its command.
inline constexpr const char* kGuestUnpausedListenerArgument = "--listen-unpaused";
// The sockets of a SYN tap, if there is one, are inherited from this descriptor on.
inline constexpr int kGuestFirstTapFd = 5;

// With one of these arguments, the guest first reads a GuestSetup and confines itself. It reads
// from kGuestChannelFd, from stdin, or from a socket that it connects to, respectively.
inline constexpr const char* kGuestSetupArgument = "--setup";
inline constexpr const char* kGuestInputArgument = "--setup-from-input";
inline constexpr const char* kGuestConnectArgument = "--connect";
inline constexpr const char* kGuestSocket = "/run/cordon/channel";
// With this argument, the guest connects to the remote agent in the neighboring container, at the
// abstract socket below, and passes it a channel and the guest's root directory. The sandbox ends
// when that connection closes.
inline constexpr const char* kGuestRelayArgument = "--call-relay";
inline constexpr const char* kRelaySocket = "cordon-relay";
inline constexpr const char* kGuestCgroups = "/run/cordon/cgroup";  // of an emulated kernel

// For sandboxes without a PID namespace. With this argument, the guest leaves a subreaper process
// above itself, which kills all of its descendants when it gets the signal below.
inline constexpr const char* kGuestSubreaperArgument = "--keep";
inline constexpr int kSubreaperEndSignal = SIGHUP;

// The mtime that marks the empty file or directory mounted over a hidden path in a container.
inline constexpr int kMaskMtime = 1;
// Its nanoseconds tell it from a file of a reproducible build, where the mount is writable.
inline constexpr int kMaskMtimeNanoseconds = 123'456'789;

// With these arguments, the guest program runs as a command and does the sandbox's side of `cordon
// cp`.
inline constexpr const char* kGuestPackArgument = "--pack";
inline constexpr const char* kGuestUnpackArgument = "--unpack";

// Sent from outside the sandbox, this signal makes the guest kill every command, report their exits
// normally, and exit.
inline constexpr int kGuestEndSignal = SIGTERM;

using CommandId = uint32_t;
using StreamId = uint32_t;

// Each command has five streams, and one for each ArgumentPipe, whose ids both sides can compute.
// `outward` and `inward` belong to a bridged connection instead, and take the connection's number
// in place of a command id. So does `git`, which names both directions of a git call.
enum class Port : uint32_t { input, output, errors, keyboard, screen, outward, inward, git, pipes };
inline constexpr uint32_t kStreamsPerCommand = 32;
inline constexpr size_t kMaxArgumentPipes = kStreamsPerCommand - static_cast<size_t>(Port::pipes);
constexpr Port pipe_port(size_t index) {
  return static_cast<Port>(static_cast<size_t>(Port::pipes) + index);
}
// `ports`, and those of the pipes, which may lead either way.
constexpr auto with_pipe_ports(auto... ports) {
  std::array<Port, sizeof...(ports) + kMaxArgumentPipes> all{ports...};
  for (size_t index = 0; index < kMaxArgumentPipes; ++index)
    all.at(sizeof...(ports) + index) = pipe_port(index);
  return all;
}
inline constexpr auto kInputPorts = with_pipe_ports(Port::input, Port::keyboard);
inline constexpr auto kOutputPorts = with_pipe_ports(Port::output, Port::errors, Port::screen);
constexpr StreamId stream_id(CommandId command, Port port) {
  return command * kStreamsPerCommand + static_cast<uint32_t>(port);
}

// What one of a command's three standard descriptors is connected to.
enum class Wiring : uint8_t {
  null,        // /dev/null
  descriptor,  // the next descriptor that came with the message
  stream,      // a pipe that is relayed over the channel
  terminal,    // the command's own terminal
  output,      // the same as standard output
};
constexpr Wiring last_value(Wiring /*any*/) { return Wiring::output; }

// A pipe that an argument names, as a shell's <(...) does. The command gets a new pipe at that
// descriptor, which is relayed as a stream.
struct ArgumentPipe {
  uint16_t descriptor = 0;
  bool is_output = false;
  bool operator==(const ArgumentPipe&) const = default;
  static auto fields(auto& self) { return std::tie(self.descriptor, self.is_output); }
};

// Who a command runs as. A client gives only `name`, and the supervisor adds the rest.
struct CommandUser {
  // USER[:GROUP], by name or number, which the guest looks up in the sandbox's /etc/passwd and
  // /etc/group. Empty for the sandbox's own user.
  std::string name;
  bool has_sudo = false;
  bool keeps_home = false;    // otherwise another user gets the HOME of its account
  std::string added_account;  // see plan::UserPlan for these two
  std::string added_group;
  bool has_others_variables = false;  // HOME and USER are not those of the sandbox's own user
  bool operator==(const CommandUser&) const = default;
  static auto fields(auto& self) {
    return std::tie(self.name, self.has_sudo, self.keeps_home, self.added_account, self.added_group,
                    self.has_others_variables);
  }
};

// A message's kTag is its number on the wire. A new message takes the next free one.
namespace message {

// The first message in each direction.
struct Hello {
  static constexpr uint8_t kTag = 0;
  uint32_t version = kChannelVersion;
  static auto fields(auto& self) { return std::tie(self.version); }
};

struct Spawn {
  static constexpr uint8_t kTag = 1;
  CommandId command = 0;
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
  std::string directory;
  std::array<Wiring, 3> wiring{};
  bool has_terminal = false;
  // If false, the command's first use of the terminal stops it, and is reported as Stopped.
  bool foreground = false;
  TerminalModes modes;
  WindowSize size;
  // When the command exits, all other processes are killed and the guest exits.
  bool ends_sandbox = false;
  bool is_traced = false;
  bool brings_terminal = false;  // the last two descriptors are the pty master and slave
  uint8_t more_descriptors = 0;  // extra descriptors sent along, which become fd 3 and up
  std::vector<ArgumentPipe> pipes;
  CommandUser user;
  bool keeps_output = false;  // its streams outlast it, for the processes that it leaves running
  bool prefers_image_workdir = false;  // the user has not named `directory`
  static auto fields(auto& self) {
    return std::tie(self.command, self.arguments, self.environment, self.directory, self.wiring[0],
                    self.wiring[1], self.wiring[2], self.has_terminal, self.foreground,
                    self.modes.input, self.modes.output, self.modes.local, self.modes.keys,
                    self.size.rows, self.size.columns, self.ends_sandbox, self.is_traced,
                    self.brings_terminal, self.more_descriptors, self.pipes, self.user,
                    self.keeps_output, self.prefers_image_workdir);
  }
};

struct Signal {
  static constexpr uint8_t kTag = 2;
  CommandId command = 0;
  uint8_t number = 0;
  bool whole_group = false;
  static auto fields(auto& self) { return std::tie(self.command, self.number, self.whole_group); }
};

struct Resize {
  static constexpr uint8_t kTag = 3;
  CommandId command = 0;
  WindowSize size;
  static auto fields(auto& self) {
    return std::tie(self.command, self.size.rows, self.size.columns);
  }
};

// Makes a command the foreground job of its terminal, and continues it.
struct Foreground {
  static constexpr uint8_t kTag = 4;
  CommandId command = 0;
  static auto fields(auto& self) { return std::tie(self.command); }
};

struct SpawnFailed {
  static constexpr uint8_t kTag = 5;
  CommandId command = 0;
  bool in_exec = false;  // false if an earlier step failed, such as chdir
  uint32_t error = 0;
  std::string text;
  static auto fields(auto& self) {
    return std::tie(self.command, self.in_exec, self.error, self.text);
  }
};

// A job control signal stopped a command that has a terminal.
struct Stopped {
  static constexpr uint8_t kTag = 6;
  CommandId command = 0;
  uint8_t signal = 0;
  static auto fields(auto& self) { return std::tie(self.command, self.signal); }
};

struct Exited {
  static constexpr uint8_t kTag = 7;
  CommandId command = 0;
  uint8_t code = 0;
  uint8_t signal = 0;                // the signal that killed the command, or 0
  uint64_t input_used = 0;           // bytes that the command read from a streamed stdin
  bool killed_with_sandbox = false;  // killed because the whole sandbox ended
  // These two are measured over every process that has exited in the sandbox.
  uint64_t cpu_microseconds = 0;
  uint64_t largest_process_bytes = 0;
  uint64_t oom_kills = 0;  // so far in the whole VM; 0 on other backends
  // Set by the supervisor, if the memory limit has killed the command or a process of its.
  std::string out_of_memory;
  static auto fields(auto& self) {
    return std::tie(self.command, self.code, self.signal, self.input_used, self.killed_with_sandbox,
                    self.cpu_microseconds, self.largest_process_bytes, self.oom_kills,
                    self.out_of_memory);
  }
};

struct Data {
  static constexpr uint8_t kTag = 8;
  StreamId stream = 0;
  std::string bytes;
  static auto fields(auto& self) { return std::tie(self.stream, self.bytes); }
};

// The receiver has delivered this many bytes, so the sender may send that many more.
struct Credit {
  static constexpr uint8_t kTag = 9;
  StreamId stream = 0;
  uint32_t bytes = 0;
  static auto fields(auto& self) { return std::tie(self.stream, self.bytes); }
};

// The sender has reached EOF.
struct End {
  static constexpr uint8_t kTag = 10;
  StreamId stream = 0;
  static auto fields(auto& self) { return std::tie(self.stream); }
};

// The receiver can no longer deliver the stream's data, as with EPIPE.
struct Refuse {
  static constexpr uint8_t kTag = 11;
  StreamId stream = 0;
  static auto fields(auto& self) { return std::tie(self.stream); }
};

// Sent before the first command, and again when the rules change. The gateway's socket is attached
// to the first message that has `has_gateway` set.
struct OpenNetwork {
  static constexpr uint8_t kTag = 12;
  std::string access;  // an encoded NetworkAccess
  bool has_gateway = false;
  bool intercepts_connects = false;
  bool is_bridged = false;  // no socket is attached; its packets go over the channel
  uint8_t tap_sockets = 0;  // how many sockets of a new SYN tap are attached, after the gateway's
  static auto fields(auto& self) {
    return std::tie(self.access, self.has_gateway, self.intercepts_connects, self.is_bridged,
                    self.tap_sockets);
  }
};

// The guest refused a connection, or a DNS lookup if `port` is 0, without asking the gateway.
struct Blocked {
  static constexpr uint8_t kTag = 13;
  std::string host;
  uint16_t port = 0;
  static auto fields(auto& self) { return std::tie(self.host, self.port); }
};

struct Started {
  static constexpr uint8_t kTag = 14;
  CommandId command = 0;
  uint32_t pid = 0;
  static auto fields(auto& self) { return std::tie(self.command, self.pid); }
};

// Asks every process to exit. The guest exits once they all have.
struct Shutdown {
  static constexpr uint8_t kTag = 15;
  bool kills = false;  // acts like kGuestEndSignal, for a guest that the host cannot signal
  static auto fields(auto& self) { return std::tie(self.kills); }
};

struct Measure {
  static constexpr uint8_t kTag = 16;
  std::string directory;  // if not empty, the file system that holds it is measured too
  static auto fields(auto& self) { return std::tie(self.directory); }
};

struct Measured {
  static constexpr uint8_t kTag = 17;
  uint64_t cpu_microseconds = 0;  // including processes that have exited
  uint64_t memory_bytes = 0;
  uint32_t processes = 0;
  uint64_t cached_bytes = 0;  // the part of `memory_bytes` that is pages of files
  uint64_t disk_used = 0;
  uint64_t disk_total = 0;
  static auto fields(auto& self) {
    return std::tie(self.cpu_microseconds, self.memory_bytes, self.processes, self.cached_bytes,
                    self.disk_used, self.disk_total);
  }
};

// The guest's last message. Both are measured over every process that has run in the sandbox.
struct FinalUsage {
  static constexpr uint8_t kTag = 31;
  uint64_t cpu_microseconds = 0;
  uint64_t largest_process_bytes = 0;
  static auto fields(auto& self) {
    return std::tie(self.cpu_microseconds, self.largest_process_bytes);
  }
};

// A traced command is about to use a path.
struct Traced {
  static constexpr uint8_t kTag = 18;
  enum class Use : uint8_t { read, write, run };
  friend constexpr Use last_value(Use /*any*/) { return Use::run; }
  Use use = Use::read;
  std::string path;  // with symlinks resolved; empty if the calling process is not dumpable
  bool exists = false;
  bool has_directory = false;  // whether the path's parent directory exists
  std::vector<std::string> arguments;
  static auto fields(auto& self) {
    return std::tie(self.use, self.path, self.exists, self.has_directory, self.arguments);
  }
};

// A packet between the guest and the gateway, where the channel passes no descriptors.
struct Bridged {
  static constexpr uint8_t kTag = 20;
  std::string bytes;
  uint32_t connection = 0;  // nonzero if the packet carries a connection
  static auto fields(auto& self) { return std::tie(self.bytes, self.connection); }
};

// Used only between a supervisor and its control clients, which share this framing.
struct Control {
  static constexpr uint8_t kTag = 19;
  std::string bytes;
  static auto fields(auto& self) { return std::tie(self.bytes); }
};

// Replaces EOF on a channel that cannot be closed.
struct Goodbye {
  static constexpr uint8_t kTag = 21;
  static auto fields(auto& /*self*/) { return std::tie(); }
};

// Stops or continues every process. No security guarantee depends on this.
struct Freeze {
  static constexpr uint8_t kTag = 22;
  bool is_frozen = false;
  static auto fields(auto& self) { return std::tie(self.is_frozen); }
};

// The host has changed these files, and maybe others, and the sandbox's kernel has not seen that.
// The guest renews the kernel's caches, and gives watchers an event for each path.
struct Touch {
  static constexpr uint8_t kTag = 25;
  std::string tree;  // where a private tree is mounted
  std::vector<std::string> paths;
  static auto fields(auto& self) { return std::tie(self.tree, self.paths); }
};

// Makes the guest report its steps, for --debug.
struct EnableLog {
  static constexpr uint8_t kTag = 23;
  static auto fields(auto& /*self*/) { return std::tie(); }
};

// One of the guest's steps, or with `is_fatal` the error of which the guest is about to exit.
struct Log {
  static constexpr uint8_t kTag = 24;
  std::string text;
  bool is_fatal = false;
  static auto fields(auto& self) { return std::tie(self.text, self.is_fatal); }
};

// Makes the guest accept git calls in this directory. See protocol/git_proxy.h.
struct OpenGit {
  static constexpr uint8_t kTag = 26;
  std::string directory;
  static auto fields(auto& self) { return std::tie(self.directory); }
};

// A program inside has begun a git call, whose bytes follow as a stream.
struct GitCall {
  static constexpr uint8_t kTag = 27;
  uint32_t number = 0;
  static auto fields(auto& self) { return std::tie(self.number); }
};

// Makes the guest take the reports of an agent's hooks in this directory; see protocol/hooks.h.
struct OpenHooks {
  static constexpr uint8_t kTag = 28;
  std::string directory;
  static auto fields(auto& self) { return std::tie(self.directory); }
};

// The hook waits for the HookDone with its number.
struct Hook {
  static constexpr uint8_t kTag = 29;
  uint32_t number = 0;
  HookKind kind = HookKind::prompt;
  std::string text;  // the prompt, or a shell's command
  static auto fields(auto& self) { return std::tie(self.number, self.kind, self.text); }
};

struct HookDone {
  static constexpr uint8_t kTag = 30;
  uint32_t number = 0;
  static auto fields(auto& self) { return std::tie(self.number); }
};

}  // namespace message

// Groups of messages that one function handles together.
using StreamMessage = std::variant<message::Data, message::Credit, message::End, message::Refuse>;
using CommandEvent =
    std::variant<message::Started, message::Stopped, message::Exited, message::SpawnFailed>;

// What each end accepts; any other message is malformed. Channel itself handles Hello and Goodbye.
using SupervisorToGuest =
    std::variant<message::Data, message::Credit, message::End, message::Refuse, message::Spawn,
                 message::Signal, message::Resize, message::Foreground, message::OpenNetwork,
                 message::Bridged, message::Shutdown, message::Measure, message::Freeze,
                 message::EnableLog, message::Touch, message::OpenGit, message::OpenHooks,
                 message::HookDone>;
using GuestToSupervisor =
    std::variant<message::Data, message::Credit, message::End, message::Refuse, message::Started,
                 message::Stopped, message::Exited, message::SpawnFailed, message::Blocked,
                 message::Bridged, message::Measured, message::Traced, message::Log,
                 message::GitCall, message::Hook, message::FinalUsage>;
using ClientToSupervisor =
    std::variant<message::Data, message::Credit, message::End, message::Refuse, message::Spawn,
                 message::Signal, message::Resize, message::Foreground, message::Control>;
using SupervisorToClient =
    std::variant<message::Data, message::Credit, message::End, message::Refuse, message::Started,
                 message::Stopped, message::Exited, message::SpawnFailed, message::Control>;

// The command that a message is about. The streams of connections and git calls belong to none.
std::optional<CommandId> command_of(const auto& message) {
  if constexpr (requires { message.valueless_by_exception(); }) {
    return std::visit([](const auto& alternative) { return command_of(alternative); }, message);
  } else if constexpr (requires { message.command; }) {
    return message.command;
  } else {
    const auto port = static_cast<Port>(message.stream % kStreamsPerCommand);
    if (port >= Port::outward && port < Port::pipes) return std::nullopt;
    return message.stream / kStreamsPerCommand;
  }
}

}  // namespace cordon::protocol

namespace cordon {
namespace message = protocol::message;
}  // namespace cordon
