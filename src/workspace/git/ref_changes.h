// Finds the refs that the sandbox has changed, whichever files hold them on either side.
#pragma once

#include <vector>

#include "workspace/git/repository.h"

namespace cordon::workspace {

// The files of one git directory that hold refs, and that the sandbox has changed.
struct TouchedRefs {
  PathSet names;
  bool has_list = false;  // packed-refs or a reftable, which may hold any ref
};

// `new_objects` are the paths of the sandbox's objects that the host lacks.
void find_ref_changes(Repository& repository, const std::string& directory,
                      const TouchedRefs& touched, const PathSet& new_objects,
                      std::vector<RefChange>& refs);

// Marks the branches with a new commit that has one of the workspace's masked files.
void mark_commits_of_masked_files(Repository& repository, std::vector<RefChange>& refs);

}  // namespace cordon::workspace
