// Brings the sandbox's commits onto a branch that the host has moved, as `git pull --rebase` would.
#pragma once

#include <string>

#include "workspace/change.h"
#include "workspace/git/repository.h"

namespace cordon::workspace {

// Clears the conflict of a branch or a detached HEAD if both sides' commits can be kept, and sets
// one if the sandbox's history lacks a commit of the host's.
void resolve_history(Repository& repository, RefChange& ref);

// Makes `ref.after` the commits from `base` to `ref.own` on top of `onto`, or else fills in
// `conflicting_paths`. With `keeps_ids`, the result is always a merge commit.
void combine_histories(Repository& repository, RefChange& ref, const std::string& base,
                       const std::string& onto, bool keeps_ids);

bool is_ancestor(const ScratchRepository& git, const std::string& older, const std::string& newer);

}  // namespace cordon::workspace
