// The protocol between Cordon and the remote agent. Both ends come from the same build.
#pragma once

#include <array>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "protocol/messages.h"
#include "backend/backend.h"

namespace cordon {

// For a container pair: where the relay mounts the shared volume, and the directories in it.
inline constexpr const char* kFarVolume = "/cordon";
inline constexpr const char* kFarOwnPart = "own";
inline constexpr const char* kFarSystemPart = "etc";
inline constexpr std::array kFarSystemFiles = {"passwd", "hosts", "resolv.conf"};

// A sync root that is a single file is sent as a directory with this one entry.
inline constexpr const char* kPieceFile = "file";

// The agent's modes. Its arguments are its working directory and then one of these.
inline constexpr const char* kFarServe = "serve";
inline constexpr const char* kFarServeAs = "serve-as";  // takes a uid to switch to from root
inline constexpr const char* kFarHold = "hold";  // keeps a container up while the agent runs
inline constexpr const char* kFarCanary = "canary";  // takes the address to listen on

// Starts each line that the remote side prints before the binary protocol begins.
inline constexpr std::string_view kFarMark = "cordon: ";

namespace far {

// A tree that is sent. Its number is the name of its directory on the remote machine.
struct Piece {
  std::string target;
  bool is_folder = true;
  bool writable = false;  // only writable trees are fetched back
  static auto fields(auto& self) { return std::tie(self.target, self.is_folder, self.writable); }
};

struct Text {
  std::string path;
  std::string text;
  static auto fields(auto& self) { return std::tie(self.path, self.text); }
};

// The sandbox that the agent is to start. It includes no secret, network rule or environment.
struct Orders {
  FarSide side = FarSide::jail;
  std::string key;  // names the remote copy that is kept for this sandbox's next run
  bool is_fleeting = false;
  std::vector<Piece> pieces;
  std::vector<Text> files;  // in Cordon's own folder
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
  bool has_interfaces = false;  // network interfaces exist, and are firewalled
  std::vector<std::string> accepted_mounts;  // where the user lets a cluster add mounts

  static auto fields(auto& self) {
    return std::tie(self.side, self.key, self.is_fleeting, self.pieces, self.files, self.links,
                    self.workspace, self.home, self.user, self.inside.uid, self.inside.gid,
                    self.capabilities, self.filter.allow_nesting, self.filter.hold_connects,
                    self.filter.trace, self.memory, self.cpus, self.pids, self.disk, self.timeout,
                    self.has_terminal, self.has_interfaces, self.accepted_mounts);
  }
};

// Kills the sandbox.
struct End {
  static auto fields(auto& /*self*/) { return std::tie(); }
};

// The files are in place.
struct Delivered {
  static auto fields(auto& /*self*/) { return std::tie(); }
};

struct Running {
  Enforcer memory = Enforcer::engine;
  Enforcer cpus = Enforcer::engine;
  Enforcer pids = Enforcer::engine;
  bool holds_connects = false;
  std::vector<std::string> caveats;
  static auto fields(auto& self) {
    return std::tie(self.memory, self.cpus, self.pids, self.holds_connects, self.caveats);
  }
};

// Nothing runs in the sandbox any more.
struct Ended {
  static auto fields(auto& /*self*/) { return std::tie(); }
};

// The connection multiplexes these two bidirectional byte streams.
enum class Lane : uint8_t { channel, files };
constexpr Lane last_value(Lane /*any*/) { return Lane::files; }

struct Bytes {
  Lane lane = Lane::channel;
  std::string bytes;  // empty means EOF
  static auto fields(auto& self) { return std::tie(self.lane, self.bytes); }
};

struct Beat {
  static auto fields(auto& /*self*/) { return std::tie(); }
};

// Asks for a batch of changes. Sent on the files stream, after the initial upload.
struct Fetch {
  bool is_last = false;
  static auto fields(auto& self) { return std::tie(self.is_last); }
};

}  // namespace far

using FarMessage = std::variant<far::Bytes, far::Beat, far::Orders, far::End, far::Delivered,
                                far::Running, Mishap, far::Ended>;

}  // namespace cordon
