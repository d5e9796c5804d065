// Lists what a delivery is about to do to a tree. If Cordon is killed before it saves the manifest,
// the list tells the host's delivered changes from the sandbox's own.
#pragma once

#include "workspace/arrival.h"
#include "workspace/staged_tree.h"

namespace cordon::workspace {

// The files must have been fetched.
void write_delivery_log(const StagedTree& tree, const Arrivals& arrivals);
// Records in the manifest those steps of an interrupted delivery that were carried out.
void replay_delivery_log(const StagedTree& tree);
void remove_delivery_log(const StagedTree& tree);

}  // namespace cordon::workspace
