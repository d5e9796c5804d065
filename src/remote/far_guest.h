// What the backends for other machines share: one run of a guest there.
#pragma once

#include "remote/tool.h"

namespace cordon {

// For a backend to complete with its name and its options.
Guarantees far_guarantees(std::string_view backend, FarSide side, std::string_view options);

// A container's variable. Without it, NVIDIA's runtime gives an image the GPUs that it asks for.
inline constexpr std::pair kNoGpus = {"NVIDIA_VISIBLE_DEVICES", "void"};

struct FarSite {
  Remains remains;  // what was made there; it goes after the transport
  Words transport;  // runs `bootstrap_command`
  Words changes;    // to the transport's environment
  bool has_interfaces = false;
  Words accepted_mounts;
  std::function<void()> on_delivered;
  // What its engine says has ended the sandbox, if anything.
  std::function<std::optional<Mishap>()> diagnose;
};

StartedGuest start_far_guest(const Plan& plan, FarSite site, const Herald& herald);

// For a pair of containers: who the workload is, and the limits that it has unless others are
// asked for. The id is the sandbox's own, as that kernel counts its processes with all of that
// id's.
void complete_for_containers(Plan& plan);

// The command of the sandbox's container, or with `arguments` the relay's. It waits a while for
// the program to be uploaded.
Words await_program(const std::string& path, const Words& arguments);

}  // namespace cordon
