// The one three-way merge: git's own, of three trees in a scratch repository. Files, commits and
// indexes all go through it, so they agree with each other and with what git would do.
#pragma once

#include <string>
#include <vector>

#include "workspace/git/scratch.h"
#include "workspace/manifest.h"

namespace cordon::workspace {

struct TreeMerge {
  std::string tree;  // with conflict markers in the files that conflict
  PathSet conflicts;
  std::vector<std::string> stages;  // "MODE ID STAGE\tPATH" for each side of each conflict
};

// The arguments are ids of trees.
TreeMerge merge_trees(const ScratchRepository& git, const std::string& base,
                      const std::string& host, const std::string& sandbox);
// The arguments are ids of commits, whose history gives the base.
TreeMerge merge_commits(const ScratchRepository& git, const std::string& host,
                        const std::string& sandbox);

// Lets the host's own .gitattributes choose among git's built-in merge drivers, such as `union`.
void use_attributes_of(const ScratchRepository& git, TreeReader& host,
                       const std::string& work_tree);

// The line ranges of the conflicts in a merged text, counted in the host's version, as in "3-5, 9".
std::string lines_in_conflict(std::string_view marked);

}  // namespace cordon::workspace
