// How an agent's hook reports to Cordon. The hook is the guest's program, run as
// `cordon-guest --hook KIND` with the agent's JSON as its input. It makes a FIFO with a random
// name, writes one record to kHookFifo, and waits briefly for a byte on its own. FIFOs serve
// because two backends forbid sockets.
#pragma once

#include <array>
#include <climits>
#include <cstdint>
#include <string_view>

namespace cordon::protocol {

enum class HookKind : uint8_t {
  prompt,  // a turn begins
  tool,    // a tool is about to run
  resume,  // a tool has run, so the agent no longer waits for the user
  wait,    // the agent asks the user
  stop,    // the turn ends
};
constexpr HookKind last_value(HookKind /*any*/) { return HookKind::stop; }
inline constexpr auto kHookKindNames =
    std::to_array<std::string_view>({"prompt", "tool", "resume", "wait", "stop"});

inline constexpr const char* kGuestHookArgument = "--hook";
inline constexpr const char* kDefaultHookDirectory = "/dev/shm/.cordon-hooks";
// Is set if the FIFOs are in another directory.
inline constexpr const char* kHookDirectoryVariable = "CORDON_HOOKS";
inline constexpr const char* kHookFifo = "calls";

// A record is the name of the hook's FIFO, a byte for the kind, and the text, padded with NULs.
inline constexpr size_t kHookRecordBytes = PIPE_BUF;
inline constexpr size_t kHookNameBytes = 16;
inline constexpr size_t kMaxHookTextBytes = kHookRecordBytes - kHookNameBytes - 1;
// The guest reads no further record while so many hooks wait.
inline constexpr size_t kMaxWaitingHooks = 32;

}  // namespace cordon::protocol
