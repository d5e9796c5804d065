// Returns a tree to the state before a turn. docs/turns.md gives the rules.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "workspace/content_store.h"
#include "workspace/own_changes.h"
#include "workspace/restore.h"

namespace cordon::workspace {

// An entry's base, in a form that outlasts the entry.
struct BaseVersion {
  Stamp stamp;
  std::string fingerprint;  // empty if it is not known

  static BaseVersion of(const ManifestEntry& entry);
  // As regular files or symlinks; see `leaf_stamp`.
  [[nodiscard]] bool is_same_as(const BaseVersion& other) const;
  static auto fields(auto& self) { return std::tie(self.stamp, self.fingerprint); }
};

// What one apply, or several in a row, did to a path.
struct AppliedPath {
  BaseVersion before;
  BaseVersion after;
  Stamp staged;  // the sandbox's file that became `after`
  // Taking `before` back would lose an edit that the user made between two applies, or a secret.
  bool is_final = false;

  void append(const AppliedPath& later);
  static auto fields(auto& self) {
    return std::tie(self.before, self.after, self.staged, self.is_final);
  }
};
using AppliedPaths = std::map<std::string, AppliedPath, PathOrder>;

// `own` is from just before the apply, and the tree's manifest from just after it.
AppliedPaths find_applied_paths(const StagedTree& tree, const OwnChanges& own);

struct ReturnPoint {
  OwnChanges then;
  AppliedPaths applied;  // since then
  // For applied files that `then` lacks, the version that a later turn first replaced.
  std::map<std::string, Stamp> replaced;
  bool has_applied_git = false;  // in any of the sandbox's trees
};

struct ReturnPlan {
  Manifest target;
  std::vector<std::string> unsaved;   // left as they are, as the store lacks their versions
  std::vector<std::string> ignored;   // directories whose changes stay
  std::vector<std::string> reverted;  // applied files whose earlier version is staged
  std::vector<std::string> applied;   // applied files that stay as on the host
  bool keeps_git = false;             // commits or an index were applied, and stay
};
// Writes only to `store`. Throws if git's state and the files would not fit together. What the
// sandbox had not changed then is removed, and the next refresh fetches the host's version.
ReturnPlan plan_return(const StagedTree& tree, const ReturnPoint& point, ContentStore& store);

// `storage` has the bases of that time. Restored files get the present time, because build outputs
// in ignored directories stay. StagedTree::look must have run before the plan was made.
Restored return_to(const StagedTree& tree, Manifest target, Fd storage, const ContentStore& store);

}  // namespace cordon::workspace
