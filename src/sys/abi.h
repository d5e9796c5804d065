// Kernel ABI definitions that Debian 12's headers lack.
#pragma once

#include <cstdint>

namespace cordon {
inline namespace sys {
namespace abi {

inline constexpr uint64_t kLandlockTruncate = 1ULL << 14;     // ABI 3
inline constexpr uint64_t kLandlockIoctlDevice = 1ULL << 15;  // ABI 5
inline constexpr uint64_t kLandlockResolveUnix = 1ULL << 16;  // ABI 9
inline constexpr uint64_t kLandlockScopeAbstractSocket = 1;   // ABI 6
inline constexpr uint64_t kLandlockScopeSignal = 2;           // ABI 6

struct LandlockRuleset {
  uint64_t files;
  uint64_t network;
  uint64_t scopes;
};

// Linux 6.6: wake a seccomp listener on the caller's own processor.
inline constexpr unsigned long kSeccompSetFlags = 0x40082104;
inline constexpr unsigned long kSeccompSyncWakeUp = 1;

// Linux 7.4: restart a call that a signal interrupts before the listener has received it.
inline constexpr unsigned long kSeccompRestartBeforeReceive = 1UL << 6;

inline constexpr long kFchmodat2 = 452;  // Linux 6.6

}  // namespace abi
}  // namespace sys
}  // namespace cordon
