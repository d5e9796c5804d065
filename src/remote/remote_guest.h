// What all remote backends share: starting and monitoring a guest on the remote machine.
#pragma once

#include "remote/tool.h"

namespace cordon::remote {

// Describes a remote backend. They differ only in these three things.
plan::BackendSpec remote_spec(std::string_view name, protocol::RemoteKind kind,
                              std::string_view options);

// Set in each container. Otherwise NVIDIA's runtime gives an image the GPUs that it asks for.
inline constexpr std::pair kNoGpus = {"NVIDIA_VISIBLE_DEVICES", "void"};

struct RemoteTarget {
  confine::BackendResources
      resources;     // the remote resources, which are destroyed after the transport
  Argv transport;    // runs `bootstrap_command`
  Argv env_changes;  // to the transport's environment
  bool has_interfaces = false;
  Argv accepted_mounts;
  std::function<void()> on_delivered;
  // Asks the remote engine why the sandbox ended, if it knows.
  std::function<std::optional<protocol::Outcome>()> diagnose;
};

confine::StartedGuest start_remote_guest(const plan::Plan& plan, RemoteTarget target,
                                         const backend::ProgressReporter& reporter);

// For a container pair: sets the ids of the workload, and checks its paths. Each sandbox gets a
// random uid, as RLIMIT_NPROC counts all of a uid's processes on the remote kernel.
void complete_for_containers(plan::Plan& plan);

// A container command that waits up to ten minutes for `path` to be uploaded, and then runs it.
Argv await_program(const std::string& path, const Argv& arguments);

}  // namespace cordon::remote
