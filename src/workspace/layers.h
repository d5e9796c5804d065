// Keeps a tree's own files fit to be the upper layer of an overlay, or makes them whole again. The
// sandbox must not be running.
#pragma once

#include "workspace/staged_tree.h"

namespace cordon::workspace {

// Copies what the frozen layer provides into the tree's own files.
void thaw(const StagedTree& tree);

// Makes the next refresh fetch what the tree shares with the host, except for the directories that
// it may go on sharing.
void stop_sharing(const StagedTree& tree, bool keeps_chosen);

// Marks the directories as opaque or merged, as the manifest says, and covers each name of the host
// that the sandbox must not see.
void arrange_upper_layer(const StagedTree& tree);

// For the directory of an overlay's "work". A volatile overlay leaves a marker there that makes the
// next mount fail. Removing directories can block on the disk, so the first call only renames the
// old one, and the second, which can come after the start, removes it.
void renew_workdir(FdRef storage);
void remove_old_workdir(FdRef storage);

}  // namespace cordon::workspace
