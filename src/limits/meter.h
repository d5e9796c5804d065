// Measures a running sandbox from outside, for the limits that no cgroup enforces.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "confine/started_guest.h"
#include "sys/fd.h"

namespace cordon::limits {

// The minimum disk usage that is charged for a file, even an empty one.
inline constexpr uint64_t kMinFileUsage = 512;

// The host paths that back the plan's writable mounts, other than tmpfs.
std::vector<std::string> stores_of(const plan::Plan& plan);

// The disk usage of everything that the plan lets a command write, measured while no command runs.
// Never 0.
uint64_t stored_usage(const plan::Plan& plan);

class Meter {
 public:
  // To enforce a limit, construct this before the guest starts a command, while the guest's mounts
  // can be trusted. The calling process joins the sandbox's user and IPC namespaces where it can.
  Meter(const plan::Plan& plan, const confine::StartedGuest& guest);

  // Returns pids. Empty under an emulated kernel, whose processes the host cannot see.
  [[nodiscard]] std::vector<std::string> processes() const;

  // The private memory and swap of all processes, plus tmpfs, memfd and System V shared memory.
  // Returns a much quicker overestimate as long as that is within `limit`.
  [[nodiscard]] uint64_t memory(uint64_t limit) const;

  // The /proc directory of the process with the most memory, other than the guest. Empty if there
  // is none.
  [[nodiscard]] Fd largest_process() const;

  // The usage of everything that the sandbox can write to, including deleted files that are open.
  [[nodiscard]] uint64_t storage() const;

  // The part of `storage` that is on a disk and has changed since `time`.
  [[nodiscard]] uint64_t written_since(int64_t time) const;

  [[nodiscard]] double cpu_seconds() const;

  // Sends SIGSTOP to each process, except the guest and those already stopped, and returns the
  // processes that it signalled.
  [[nodiscard]] std::vector<Fd> stop_processes() const;
  // Whether the guest has stopped the processes itself, to pause the sandbox.
  [[nodiscard]] bool is_frozen() const;

 private:
  struct UnlinkedFiles {
    uint64_t in_memory = 0;
    uint64_t on_disk = 0;
  };

  struct Pages {
    uint64_t own = 0;
    uint64_t shared = 0;
  };

  [[nodiscard]] bool is_guest(const std::string& pid) const;
  [[nodiscard]] Pages pages(bool by_shares) const;
  [[nodiscard]] uint64_t tmpfs_usage() const;
  [[nodiscard]] UnlinkedFiles unlinked_files() const;

  Fd proc_;
  pid_t ancestor_ = 0;  // the root of the sandbox's process tree, if `proc_` is the host's
  bool has_own_ipc_ = false;
  std::vector<Fd> tmpfs_mounts_;
  std::vector<Fd> stores_;
};

}  // namespace cordon::limits
