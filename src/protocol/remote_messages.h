// The protocol between Cordon and the remote agent. Both ends come from the same build.
#pragma once

#include <array>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "protocol/mechanisms.h"
#include "protocol/messages.h"
#include "protocol/outcome.h"
#include "sys/capabilities.h"
#include "sys/files.h"

namespace cordon::protocol {

// For a container pair: where the relay mounts the shared volume, and the directories in it.
inline constexpr const char* kRelayVolume = "/cordon";
inline constexpr const char* kVolumeOwnPart = "own";
inline constexpr const char* kVolumeSystemPart = "etc";
inline constexpr std::array kVolumeSystemFiles = {"passwd", "hosts", "resolv.conf"};

// A sync root that is a single file is sent as a directory with this one entry.
inline constexpr const char* kSyncRootFile = "file";

// The agent's modes. Its arguments are its working directory and then one of these.
inline constexpr const char* kAgentServe = "serve";
inline constexpr const char* kAgentServeAs = "serve-as";  // takes a uid to switch to from root
inline constexpr const char* kAgentHold = "hold";      // keeps a container up while the agent runs
inline constexpr const char* kAgentCanary = "canary";  // takes the address to listen on

// Starts each line that the remote side prints before the binary protocol begins.
inline constexpr std::string_view kAgentLinePrefix = "cordon: ";

// Bytes on the connection to a remote machine, not counting Cordon's own programs.
struct TransferCounts {
  static constexpr uint8_t kTag = 11;
  uint64_t sent = 0;
  uint64_t received = 0;
  static auto fields(auto& self) { return std::tie(self.sent, self.received); }
};

namespace remote_message {

// A tree that is sent. Its number is the name of its directory on the remote machine.
struct SyncRoot {
  std::string target;
  bool is_directory = true;
  bool writable = false;  // only writable trees are fetched back
  static auto fields(auto& self) { return std::tie(self.target, self.is_directory, self.writable); }
};

struct Text {
  std::string path;
  std::string text;
  static auto fields(auto& self) { return std::tie(self.path, self.text); }
};

// The sandbox that the agent is to start. It includes no secret, network rule or environment.
struct SandboxSpec {
  static constexpr uint8_t kTag = 2;
  RemoteKind side = RemoteKind::jail;
  std::string key;  // names the remote copy that is kept for this sandbox's next run
  bool is_ephemeral = false;
  std::vector<SyncRoot> sync_roots;
  std::vector<Text> files;  // in Cordon's own directory
  std::vector<Text> links;
  std::string workspace;
  std::string home;
  std::string user;
  Owner inside;
  CapabilitySet capabilities = 0;
  FilterChoice filter;
  uint64_t memory = 0;  // for each limit, 0 is none
  uint64_t cpus = 0;
  uint64_t pids = 0;
  uint64_t disk = 0;
  uint64_t timeout = 0;
  bool has_terminal = false;
  bool outlives_memory_limit = false;
  bool is_debugging = false;                 // the agent then sends its debug log
  bool has_interfaces = false;               // network interfaces exist, and are firewalled
  std::vector<std::string> accepted_mounts;  // where the user lets a cluster add mounts

  static auto fields(auto& self) {
    return std::tie(self.side, self.key, self.is_ephemeral, self.sync_roots, self.files, self.links,
                    self.workspace, self.home, self.user, self.inside.uid, self.inside.gid,
                    self.capabilities, self.filter.allow_nesting, self.filter.intercept_connects,
                    self.filter.trace, self.memory, self.cpus, self.pids, self.disk, self.timeout,
                    self.has_terminal, self.outlives_memory_limit, self.is_debugging,
                    self.has_interfaces, self.accepted_mounts);
  }
};

// Kills the sandbox.
struct End {
  static constexpr uint8_t kTag = 3;
  static auto fields(auto& /*self*/) { return std::tie(); }
};

// The files are in place.
struct Delivered {
  static constexpr uint8_t kTag = 4;
  static auto fields(auto& /*self*/) { return std::tie(); }
};

struct Running {
  static constexpr uint8_t kTag = 5;
  Enforcer memory = Enforcer::engine;
  Enforcer cpus = Enforcer::engine;
  Enforcer pids = Enforcer::engine;
  bool intercepts_connects = false;
  std::vector<std::string> caveats;
  static auto fields(auto& self) {
    return std::tie(self.memory, self.cpus, self.pids, self.intercepts_connects, self.caveats);
  }
};

// Why the sandbox failed to start, or was stopped.
struct Terminated {
  static constexpr uint8_t kTag = 6;
  Outcome outcome;
  static auto fields(auto& self) { return std::tie(self.outcome); }
};

// How many processes the memory limit has killed so far, in a sandbox that outlives it.
struct MemoryKills {
  static constexpr uint8_t kTag = 12;
  uint64_t total = 0;
  static auto fields(auto& self) { return std::tie(self.total); }
};

// One line of the agent's debug log.
struct Log {
  static constexpr uint8_t kTag = 8;
  std::string line;
  static auto fields(auto& self) { return std::tie(self.line); }
};

// Nothing runs in the sandbox any more.
struct Ended {
  static constexpr uint8_t kTag = 7;
  static auto fields(auto& /*self*/) { return std::tie(); }
};

// The connection multiplexes these two bidirectional byte streams.
enum class MuxStream : uint8_t { channel, files };
constexpr MuxStream last_value(MuxStream /*any*/) { return MuxStream::files; }

struct Bytes {
  static constexpr uint8_t kTag = 0;
  MuxStream stream = MuxStream::channel;
  std::string bytes;  // empty means EOF
  static auto fields(auto& self) { return std::tie(self.stream, self.bytes); }
};

struct Heartbeat {
  static constexpr uint8_t kTag = 1;
  static auto fields(auto& /*self*/) { return std::tie(); }
};

// Asks for a batch of changes. Sent on the files stream, after the initial upload.
struct Fetch {
  bool is_last = false;
  // The host's changes follow as a batch. The answer begins with the steps that were declined.
  bool brings_changes = false;
  static auto fields(auto& self) { return std::tie(self.is_last, self.brings_changes); }
};

// The connection is lost, or the remote agent violated the protocol.
struct Lost {
  static constexpr uint8_t kTag = 9;
  std::string reason;
  static auto fields(auto& self) { return std::tie(self.reason); }
};

struct Fetched {
  static constexpr uint8_t kTag = 10;
  bool is_last = false;
  uint64_t left_out = 0;
  static auto fields(auto& self) { return std::tie(self.is_last, self.left_out); }
};

}  // namespace remote_message

// What each end accepts, beside the stream data and heartbeats that RemoteConnection handles.
using ProxyToAgent = std::variant<remote_message::SandboxSpec, remote_message::End>;
using AgentToProxy =
    std::variant<remote_message::Delivered, remote_message::Running, remote_message::Terminated,
                 remote_message::Ended, remote_message::Log, remote_message::MemoryKills>;

// Sent by the remote proxy to the supervisor, one in each packet.
using RemoteProxyEvent =
    std::variant<remote_message::Delivered, remote_message::Running, remote_message::Terminated,
                 remote_message::Lost, remote_message::Fetched, TransferCounts,
                 remote_message::MemoryKills>;

}  // namespace cordon::protocol

namespace cordon {
namespace remote_message = protocol::remote_message;
}  // namespace cordon
