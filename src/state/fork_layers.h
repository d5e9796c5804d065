// Lets forks share a large home, or large changes to an image. One copy is made, as a layer that is
// never written, and each fork mounts it beneath an upper layer of its own.
//
// A "part" is the home or an image layer, named by the last component of its path in the sandbox.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "plan/host/facts.h"
#include "plan/plan.h"
#include "state/sandbox_directory.h"

namespace cordon::state {

// Gives the fork an empty `part`, with a layer beneath it that has the files of `parent`. Does
// nothing if they are better copied. Call `inherit_fork_layers` first.
void share_with_fork(const SandboxDirectory& parent, const SandboxDirectory& fork,
                     const std::string& part);
// Whether `share_with_fork` would make or use a layer.
bool is_worth_sharing(const SandboxDirectory& parent, const std::string& part);
// Gives the fork the layers that are beneath its parent's own files.
void inherit_fork_layers(const SandboxDirectory& parent, const SandboxDirectory& fork);

// In these two, `sandbox` is the path of the sandbox's directory.

std::map<std::string, plan::ForkLayers> find_fork_layers(const std::string& sandbox);
// The disk usage of the sandbox's layers.
uint64_t fork_layer_bytes(const std::string& sandbox);

// Those of the image layer at `storage`, the topmost first.
std::vector<std::string> fork_layers_beneath(const std::string& storage);

// Copies the layers into the sandbox's own files, except those that `plan`, if given, mounts. The
// caller must hold the sandbox's lock.
void thaw_fork_layers(const SandboxDirectory& directory, const plan::Plan* plan = nullptr);

// Whether the sandbox uses a layer, or has made one.
bool has_fork_layer_holds(const SandboxDirectory& directory);
// Removes the layers that no sandbox holds any more.
void sweep_fork_layers(const std::string& state_path);

}  // namespace cordon::state
