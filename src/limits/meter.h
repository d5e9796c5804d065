// Measures a running sandbox from outside, for the limits that no cgroup enforces.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "sys/fd.h"

namespace cordon {

// What an empty file counts for.
inline constexpr uint64_t kLeastRoom = 512;

// Where the host keeps what the plan lets a command write, other than in memory.
std::vector<std::string> stores_of(const Plan& plan);

// The room taken by all that the plan lets a command write, while none runs. Never 0.
uint64_t room_stored(const Plan& plan);

class Meter {
 public:
  // For a limit, the guest must not have started a command yet, so that its view can be trusted.
  // The caller joins the sandbox's users and IPC, where it can.
  Meter(const Plan& plan, const StartedGuest& guest);

  // None in an emulated kernel.
  [[nodiscard]] std::vector<std::string> processes() const;

  // Private memory and swap of all processes, and all that is stored in memory. May overestimate
  // while that leaves it under `limit`, which is much quicker.
  [[nodiscard]] uint64_t memory(uint64_t limit) const;

  // All that the sandbox can write to, with files that were deleted but are still open.
  [[nodiscard]] uint64_t storage() const;

  // The part of that on a disk which has changed since `time`.
  [[nodiscard]] uint64_t written_since(int64_t time) const;

  [[nodiscard]] double cpu_seconds() const;

  // Stops every process that is not stopped already, except the guest, and returns those.
  [[nodiscard]] std::vector<Fd> stop_processes() const;
  // Whether the guest has stopped them itself, for a pause.
  [[nodiscard]] bool is_frozen() const;

 private:
  struct Unnamed {
    uint64_t in_memory = 0;
    uint64_t on_disk = 0;
  };

  struct Pages {
    uint64_t own = 0;
    uint64_t shared = 0;
  };

  [[nodiscard]] Pages pages(bool by_shares) const;
  [[nodiscard]] uint64_t memory_folders() const;
  [[nodiscard]] Unnamed unnamed_files() const;

  Fd proc_;
  pid_t ancestor_ = 0;  // of the sandbox's processes, if `proc_` is the host's
  bool has_own_ipc_ = false;
  std::vector<Fd> memory_folders_;
  std::vector<Fd> stores_;
};

}  // namespace cordon
