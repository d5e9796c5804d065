// What `apply` is asked to do, and what it has done.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "workspace/apply.h"
#include "workspace/sync.h"

namespace cordon::ops {

struct ApplyRequest {
  std::vector<std::string> paths;
  bool force = false;
  bool markers = false;
  bool risky = false;
  std::string branch;  // if set, the work goes to this branch, and not into the files
  // For --auto-apply: what needs a review stays staged and keeps nothing else back, and the
  // workload is not paused.
  bool is_automatic = false;
  size_t earlier_deletions = 0;  // of the last batches
  // `accepts` narrows the selected changes further. `accepts_git` lets git's state be applied too.
  std::function<bool(const workspace::Change& change)> accepts = [](const workspace::Change&) {
    return true;
  };
  bool accepts_git = true;
  // A ref that this refuses stays staged, and keeps no other back.
  std::function<bool(const workspace::RefChange& ref)> accepts_ref = [](const auto&) {
    return true;
  };
  // If set, git's state is applied only while the sandbox has these refs, and no others.
  std::optional<std::vector<workspace::RefChange>> shown_refs;
  std::string shown_indexes;  // with `shown_refs`: see version_of_indexes
  // These two are by the path that is shown. The first overrides `force` and `markers`.
  std::map<std::string, workspace::OnConflict> resolutions;
  std::map<std::string, workspace::PartialVersion> partial;
  // If set, it is called for each attempt with the staged changes, while the sandbox cannot write.
  // It may edit that attempt's request, or throw.
  std::function<void(const workspace::ChangeSet& all, ApplyRequest& request)> narrow;
  workspace::Progress progress = [](size_t, size_t) {};
};

// A ref that stays staged while the rest is applied.
struct HeldRef {
  workspace::RefChange ref;
  // The host changed it; if false, it stays with a ref that the host did.
  bool is_contested = false;
  std::string side_branch;  // a branch made for the ref's commits; may be empty
};

// Nothing was written if there is a conflict, or if the changes are suspect.
struct ApplyResult {
  workspace::ChangeSet applied;
  workspace::ChangeSet held;  // held back as risky
  workspace::ChangeSet conflicts;
  std::vector<workspace::Change> git_left;  // git's files that stay staged
  std::vector<std::string> kept_directories;
  std::vector<std::string> marked;           // written with conflict markers
  std::vector<std::string> outputs_left;     // git-ignored paths that stay staged, as they conflict
  std::set<std::string> not_on_branch;       // the changes that a branch cannot have
  std::vector<std::string> saved_meanwhile;  // by the user during the apply, so they stay staged
  // Each of these paths stays staged, as the path that it maps to does.
  std::map<std::string, std::string> waits_for;
  std::vector<workspace::ApartCheckout> apart;  // the work trees that were left alone
  size_t deletions = 0;  // of an automatic batch, without the files that were only moved
  bool is_suspect = false;
  bool git_waits = false;  // git's refs stay staged, because the apply was partial
  bool takes_git = false;  // all of git's state was applied, but for `git_left`
  std::vector<HeldRef> held_refs;
  std::string unknown_git_format;  // if not empty, all of git's state stays staged

  [[nodiscard]] bool holds_git_back() const {
    return !held_refs.empty() || !unknown_git_format.empty();
  }
};

}  // namespace cordon::ops
