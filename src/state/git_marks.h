// Keeps hidden files out of commits. Git would treat a tracked but hidden file as deleted, so its
// index entry is marked skip-worktree for the duration of a run.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plan/plan.h"
#include "state/sandbox_directory.h"
#include "workspace/staged_tree.h"

namespace cordon::state {

inline constexpr const char* kMarksFile = "git-marks";  // in the sandbox's directory

struct GitMarks {
  workspace::PathSet tracked;  // the hidden paths that git tracks, as absolute paths
  std::vector<Fd> locks;       // keep other runs from clearing the marks in a real index
};

// Marks the index that the workload will write: a staged one, or in direct mode the real one.
GitMarks set_git_marks(const plan::Plan& plan, const SandboxDirectory& directory,
                       std::span<workspace::StagedTree> trees);

// Marks the indexes of a running sandbox again, after they have been replaced.
void renew_git_marks(const SandboxDirectory& directory, std::span<workspace::StagedTree> trees);

// Undoes set_git_marks, even after a crash.
void clear_git_marks(const SandboxDirectory& directory, std::span<workspace::StagedTree> trees);

// The content of kMarksFile with each tree's path replaced by `moved`, if there is such a file.
std::optional<std::string> rebased_git_marks(
    FdRef sandbox, const std::function<std::string(const std::string&)>& moved);

}  // namespace cordon::state
