// How the guest in a VM learns of the host's changes from cordon-vm-files, and replays them for
// inotify. Both requests are ioctls on a directory of a private tree.
//
// Only a call in the VM makes its kernel raise an event. So the guest repeats each change, and the
// server reports success for it without doing anything.
#pragma once

#include <sys/ioctl.h>

#include <array>
#include <climits>
#include <cstdint>

namespace cordon::protocol::vm {

struct Replay {
  enum class Kind : uint32_t { unseen, created, modified, deleted };

  // The answer. It is about the first `length` bytes of `path`, which may name a directory above.
  Kind kind = Kind::unseen;
  uint32_t type = 0;  // S_IFREG and so on
  uint32_t length = 0;

  std::array<char, PATH_MAX> path{};  // absolute, and ends with a NUL
};

// Returns once the kernel has dropped all that it has cached and the host has changed.
inline constexpr uint32_t kRevalidate = _IO(0xcd, 1);
// From now until kEndReplay, the calling thread changes nothing on the host.
inline constexpr uint32_t kBeginReplay = _IOWR(0xcd, 2, Replay);
inline constexpr uint32_t kEndReplay = _IO(0xcd, 3);

}  // namespace cordon::protocol::vm
