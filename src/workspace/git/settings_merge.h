// Merges two of git's files by their entries, and tells the harmless changes from the risky ones.
#pragma once

#include "workspace/change.h"
#include "workspace/git/repository.h"

namespace cordon::workspace {

// For "config". Only keys are taken from the sandbox, and never its text.
void merge_config(Repository& repository, Change& change);

// For "shallow", the commits whose parents the repository lacks.
void merge_shallow(Repository& repository, Change& change);

}  // namespace cordon::workspace
