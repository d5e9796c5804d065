// What all remote backends share: starting and monitoring a guest on the remote machine.
#pragma once

#include "remote/tool.h"

namespace cordon {

// The guarantees that all remote backends give, under this backend's name and options.
Guarantees far_guarantees(std::string_view backend, FarSide side, std::string_view options);

// Set in each container. Otherwise NVIDIA's runtime gives an image the GPUs that it asks for.
inline constexpr std::pair kNoGpus = {"NVIDIA_VISIBLE_DEVICES", "void"};

struct FarSite {
  Remains remains;  // the remote resources, which are destroyed after the transport
  Words transport;  // runs `bootstrap_command`
  Words changes;    // to the transport's environment
  bool has_interfaces = false;
  Words accepted_mounts;
  std::function<void()> on_delivered;
  // Asks the remote engine why the sandbox ended, if it knows.
  std::function<std::optional<Mishap>()> diagnose;
};

StartedGuest start_far_guest(const Plan& plan, FarSite site, const Herald& herald);

// For a container pair: sets the workload's ids and the default limits. Each sandbox gets a random
// uid, as RLIMIT_NPROC counts all of a uid's processes on the remote kernel.
void complete_for_containers(Plan& plan);

// A container command that waits up to ten minutes for `path` to be uploaded, and then runs it.
Words await_program(const std::string& path, const Words& arguments);

}  // namespace cordon
