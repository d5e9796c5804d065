// What of a plan goes to another machine. Nothing else leaves this one.
#pragma once

#include "remote/far_messages.h"
#include "remote/transfer.h"

namespace cordon {

// The steps of the plan that are sent as trees, in the order of their numbers.
std::vector<const Mount*> pieces_of(const Plan& plan);

std::string far_key(const Plan& plan);
far::Orders orders_for(const Plan& plan);

// Puts into the private home what a local backend would at its start: seeds, links, mount points.
void furnish_home(const Plan& plan);

std::vector<SentTree> open_cargo(const Plan& plan);
// Takes back only what the sandbox may write.
Receiver open_receiver(const Plan& plan);

// In a pair of containers: a part of the volume, and where the sandbox has it.
struct FarBind {
  std::string part;
  std::string target;
  bool is_folder = true;
  bool writable = false;
};
std::vector<FarBind> far_binds(const Plan& plan);

}  // namespace cordon
