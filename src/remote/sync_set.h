// The sync set: the parts of a plan that are sent to the remote machine. Nothing else is sent.
#pragma once

#include "plan/plan.h"
#include "protocol/remote_messages.h"
#include "remote/transfer.h"

namespace cordon::remote {

// The plan's mounts whose contents are sent. A mount's position is its sync root's number.
std::vector<const plan::Mount*> sync_roots_of(const plan::Plan& plan);

std::string remote_copy_key(const plan::Plan& plan);
remote_message::SandboxSpec sandbox_spec_for(const plan::Plan& plan);

// Creates in the private home what a local backend would: seeds, symlinks and mount points.
void populate_home(const plan::Plan& plan);

std::vector<SentTree> open_sync_set(const plan::Plan& plan);
// The same list, in which only the private trees are open.
std::vector<SentTree> open_staged_sync_set(const plan::Plan& plan);
// The receiver accepts changes only to the trees that the sandbox may write.
Receiver open_receiver(const plan::Plan& plan);

// For a container pair: a path in the shared volume, and where the sandbox container mounts it.
struct VolumeBind {
  std::string part;
  std::string target;
  bool is_directory = true;
  bool writable = false;
};
std::vector<VolumeBind> volume_binds(const plan::Plan& plan);

}  // namespace cordon::remote
