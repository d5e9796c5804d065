// A VM's configuration and its QEMU command lines. Sandboxes with equal ones share a snapshot.
#pragma once

#include "backend/engine/container.h"

namespace cordon::backend::vm {

inline constexpr const char* kKvm = "kvm";
inline constexpr const char* kEmulation = "tcg";
inline constexpr const char* kKvmDevice = "/dev/kvm";
inline constexpr const char* kSnapshotPrefix = "snapshot-";

// The descriptor numbers of the sockets that QEMU inherits. Its stdout is the console.
enum class Socket { channel = 3, control, monitor, first_share };

inline constexpr const char* kQemuVariable = "CORDON_VM_QEMU";

struct MachineConfig {
  std::string qemu;
  std::string accelerator;
  uint64_t memory = 0;
  uint32_t processors = 0;
  std::string kernel_arguments;  // the user's own
  bool has_disk = false;
  bool has_root = false;  // see plan/vm_root.h

  [[nodiscard]] Argv to_boot() const;
  // In a trial, the disk is a stand-in that keeps nothing.
  [[nodiscard]] Argv to_restore(bool is_trial) const;
  [[nodiscard]] std::string snapshot_name(const std::string& kernel_seal) const;
};

// Returns QEMU's path, with symlinks resolved.
std::optional<std::string> find_qemu(const std::string& workspace);

// A hash of all on the host that decides whether KVM works and whether a snapshot can be restored.
std::string host_key(const std::string& qemu);

}  // namespace cordon::backend::vm
