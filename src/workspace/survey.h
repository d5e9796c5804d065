// Turns the changed entries of a tree's manifest into changes against the host's present files.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "workspace/change.h"
#include "workspace/staged_tree.h"

namespace cordon::workspace {

// The sandbox's version of a file with only some of its hunks.
struct PartialVersion {
  Stamp of;  // it counts only while the sandbox has this version
  std::string text;
};

struct SurveyOptions {
  // The results are for the sandbox, whose own branch then takes in the host's new commits.
  bool is_for_sync = false;
  std::map<std::string, PartialVersion> partial;  // by the path that is shown
};

// A work tree of the host that has moved on while the sandbox made commits on another branch. The
// sandbox's files describe that branch, so they do not belong in this work tree.
struct ApartCheckout {
  uint8_t tree = 0;
  std::string directory;  // its git directory, relative to that tree
  std::string work_tree;  // relative to the workspace
  std::string host_head;
  std::string own_head;
};

struct Survey {
  std::vector<Change> changes;  // in path order
  std::vector<RefChange> refs;
  std::vector<ApartCheckout> apart;
  PathSet spare_directories;
  bool is_outdated = false;  // it has moved some bases, in this tree or in the workspace
  std::string git_failure;   // why something was not merged, if git was the cause
};

// One for each tree, of which the first is the workspace. StagedTree::look must have run. Entries
// that turn out to be no change are corrected in the manifests, which are not saved.
std::vector<Survey> survey_trees(std::span<const StagedTree> trees, const SurveyOptions& options);
// For one tree, whose result may be outdated.
Survey survey(const StagedTree& tree, const StagedTree& workspace,
              const SurveyOptions& options = {});

}  // namespace cordon::workspace
