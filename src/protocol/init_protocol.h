// The protocol between the host and cordon-vm-init, on the virtio-serial control port.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "sys/files.h"

namespace cordon::protocol::vm {

inline constexpr int kChannelPort = 1;
inline constexpr int kControlPort = 2;

// One mount or symlink in the VM's tree. The host's safety rests on the jail's mounts, not on
// these.
struct Step {
  enum class Kind : uint8_t { cached, exclusive, live, memory, processors, disk, link };
  friend constexpr Kind last_value(Kind /*any*/) { return Kind::link; }
  Kind kind = Kind::cached;
  std::string target;
  std::string text;  // a symlink's target
  bool writable = false;
  bool is_directory = true;
  bool make_target = false;
  static auto fields(auto& self) {
    return std::tie(self.kind, self.target, self.text, self.writable, self.is_directory,
                    self.make_target);
  }
};

// A heartbeat request, which also sets the VM's clock.
struct Tick {
  int64_t time = 0;
  static auto fields(auto& self) { return std::tie(self.time); }
};

// Turns a newly restored clone into a sandbox.
struct Start {
  std::string seed;
  Owner workload;
  uint64_t memory = 0;
  bool outlives_memory_limit = false;
  uint64_t cpu_quota = 0;  // microseconds in each period; 0 for no limit
  uint64_t tmpfs_bytes = 0;
  uint64_t open_files = 0;  // the caller's RLIMIT_NOFILE, which other backends pass on too
  uint64_t max_open_files = 0;
  std::vector<Step> steps;  // the root comes first
  static auto fields(auto& self) {
    return std::tie(self.seed, self.workload.uid, self.workload.gid, self.memory,
                    self.outlives_memory_limit, self.cpu_quota, self.tmpfs_bytes, self.open_files,
                    self.max_open_files, self.steps);
  }
};

using InitRequest = std::variant<Tick, Start>;

// The answers are single bytes, so that the host has nothing to parse.
inline constexpr char kAlive = '+';
inline constexpr char kRefused = '-';  // Start failed; the reason is on the channel
inline constexpr char kOutOfMemory = 'm';

}  // namespace cordon::protocol::vm
