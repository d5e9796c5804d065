// A stored sandbox, as front ends see it: its staged changes, and what can be done with them.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sandbox/staging.h"
#include "workspace/apply.h"

namespace cordon {

// Without a name, the default sandbox of the workspace.
struct SandboxAddress {
  std::optional<SandboxName> name;
  std::optional<std::string> workspace;
};

// Paths as the user typed them, which may be patterns. None at all takes everything.
class PathFilter {
 public:
  PathFilter(const std::vector<std::string>& paths, const std::string& workspace);

  [[nodiscard]] bool takes_all() const { return patterns_.empty(); }
  [[nodiscard]] bool takes(const Change& change) const;
  // Throws for a path that matches no change.
  void check_all_match(const ChangeSet& set) const;

 private:
  std::vector<std::string> typed_;
  std::vector<std::string> patterns_;
};

struct ApplyRequest {
  std::vector<std::string> paths;
  bool force = false;
  bool risky = false;
  Progress progress = [](size_t, size_t) {};
};

struct ApplyResult {
  ChangeSet applied;
  ChangeSet held;       // as risky
  ChangeSet conflicts;  // if there are any, nothing was written
};

class Sandbox {
 public:
  // Nothing if the workspace has no default sandbox. Throws for a name that is not there.
  static std::unique_ptr<Sandbox> open(const SandboxAddress& address, const Notify& notify);
  Sandbox(StateFolder state, SandboxFolder folder, const Notify& notify);

  [[nodiscard]] const std::string& name() const { return folder_.name().text(); }
  [[nodiscard]] const std::string& workspace() const { return folder_.workspace(); }

  ChangeSet changes();
  // For reading the two versions of a change that `changes` gave.
  [[nodiscard]] const StagedTree& tree_of(const Change& change) {
    return staging_->trees()[change.tree];
  }

  ApplyResult apply(const ApplyRequest& request);
  // Returns whether there was anything to drop.
  bool discard();

 private:
  void claim(std::string_view action);
  void remove_if_spent();

  StateFolder state_;
  SandboxFolder folder_;
  Notify notify_;
  std::optional<Staging> staging_;
};

// The names of a workspace's sandboxes that hold changes.
std::vector<std::string> sandboxes_with_changes(const std::optional<std::string>& workspace);

}  // namespace cordon
