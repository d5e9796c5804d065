// What Cordon and its agent on another machine say to each other. Both come from one build.
#pragma once

#include <array>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "protocol/messages.h"
#include "backend/backend.h"

namespace cordon {

// In a pair of containers: where the relay has their shared volume, and the folders in it.
inline constexpr const char* kFarVolume = "/cordon";
inline constexpr const char* kFarOwnPart = "own";
inline constexpr const char* kFarSystemPart = "etc";
inline constexpr std::array kFarSystemFiles = {"passwd", "hosts", "resolv.conf"};

// The one entry of a piece that is a file.
inline constexpr const char* kPieceFile = "file";

// After the folder that it works in, the agent's program takes one of these.
inline constexpr const char* kFarServe = "serve";
inline constexpr const char* kFarServeAs = "serve-as";  // and an id, which root then becomes
inline constexpr const char* kFarHold = "hold";         // keeps a container up while it serves
inline constexpr const char* kFarCanary = "canary";     // and its own address

// Starts each line that the far side prints before the link opens.
inline constexpr std::string_view kFarMark = "cordon: ";

namespace far {

// A tree that is sent. Its number names its folder on the far side.
struct Piece {
  std::string target;
  bool is_folder = true;
  bool writable = false;  // and so fetched
  static auto fields(auto& self) { return std::tie(self.target, self.is_folder, self.writable); }
};

struct Text {
  std::string path;
  std::string text;
  static auto fields(auto& self) { return std::tie(self.path, self.text); }
};

// No secret, rule or variable is among them.
struct Orders {
  FarSide side = FarSide::jail;
  std::string key;  // names what a machine keeps for this sandbox's next run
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
  bool has_interfaces = false;               // which something else keeps closed
  std::vector<std::string> accepted_mounts;  // where the user lets a cluster add some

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

// The link carries two byte streams each way.
enum class Lane : uint8_t { channel, files };
constexpr Lane last_value(Lane /*any*/) { return Lane::files; }

struct Bytes {
  Lane lane = Lane::channel;
  std::string bytes;  // none: the end
  static auto fields(auto& self) { return std::tie(self.lane, self.bytes); }
};

struct Beat {
  static auto fields(auto& /*self*/) { return std::tie(); }
};

// On the lane for files, after the first batch.
struct Fetch {
  bool is_last = false;
  static auto fields(auto& self) { return std::tie(self.is_last); }
};

}  // namespace far

using FarMessage = std::variant<far::Bytes, far::Beat, far::Orders, far::End, far::Delivered,
                                far::Running, Mishap, far::Ended>;

}  // namespace cordon
