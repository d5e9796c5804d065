// The sync set: the parts of a plan that are sent to the remote machine. Nothing else is sent.
#pragma once

#include "remote/far_messages.h"
#include "remote/transfer.h"

namespace cordon {

// The plan's mounts whose contents are sent. A mount's position is its sync root's number.
std::vector<const Mount*> pieces_of(const Plan& plan);

std::string far_key(const Plan& plan);
far::Orders orders_for(const Plan& plan);

// Creates in the private home what a local backend would: seeds, symlinks and mount points.
void furnish_home(const Plan& plan);

std::vector<SentTree> open_cargo(const Plan& plan);
// The receiver accepts changes only to the trees that the sandbox may write.
Receiver open_receiver(const Plan& plan);

// For a container pair: a path in the shared volume, and where the sandbox container mounts it.
struct FarBind {
  std::string part;
  std::string target;
  bool is_folder = true;
  bool writable = false;
};
std::vector<FarBind> far_binds(const Plan& plan);

}  // namespace cordon
