// Paths and names that the host, QEMU's jail and cordon-vm-init share.
#pragma once

namespace cordon::backend::vm {

// In QEMU's jail.
inline constexpr const char* kView = "/view";  // the plan's tree; the VM gets no other files
inline constexpr const char* kKernelDirectory = "/kernel";
inline constexpr const char* kSnapshotDirectory = "/snapshot";
inline constexpr const char* kMemoryPath = "/snapshot/memory";
inline constexpr const char* kDiskPath = "/disk";
inline constexpr const char* kFileServerPath = "/cordon-vm-files";
inline constexpr const char* kPreloadPath = "/preload.so";

// In the cache's entries.
inline constexpr const char* kKernelName = "kernel";
inline constexpr const char* kModulesName = "modules";           // file names sort in load order
inline constexpr const char* kRootModulesName = "root-modules";  // for a workload that is root
inline constexpr const char* kInitramfsName = "initramfs";
inline constexpr const char* kMemoryName = "memory";
inline constexpr const char* kDevicesName = "devices";

// In the initramfs, beside the modules.
inline constexpr const char* kGuestName = "cordon-guest";

}  // namespace cordon::backend::vm
