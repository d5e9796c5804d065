// Where things are, for QEMU in its sandbox and for the first process of its machine.
#pragma once

namespace cordon::vm {

// In QEMU's sandbox.
inline constexpr const char* kView = "/view";  // the plan's tree, and all that the machine is given
inline constexpr const char* kKernelFolder = "/kernel";
inline constexpr const char* kSnapshotFolder = "/snapshot";
inline constexpr const char* kMemoryPath = "/snapshot/memory";
inline constexpr const char* kPreloadPath = "/preload.so";

// In the cache's entries.
inline constexpr const char* kKernelName = "kernel";
inline constexpr const char* kModulesName = "modules";  // whose names sort in the order of loading
inline constexpr const char* kInitramfsName = "initramfs";
inline constexpr const char* kMemoryName = "memory";
inline constexpr const char* kDevicesName = "devices";

// In the initramfs, beside the modules.
inline constexpr const char* kGuestName = "cordon-guest";

// The view is offered twice, as a mount either keeps what it has read or does not.
inline constexpr const char* kCachedTag = "cached";
inline constexpr const char* kLiveTag = "live";

}  // namespace cordon::vm
