// A build's context: a host directory, without what .dockerignore names, and with its credentials
// masked or hidden as in a sandbox's private tree. An image ends up in sandboxes, and a RUN step
// may have a network, so neither gets more of the project than a sandbox does.
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>

#include "dockerfile/ignore.h"
#include "ops/build/source_tree.h"
#include "plan/host/place.h"
#include "policy/policy.h"
#include "workspace/screen.h"

namespace cordon::ops {

// Throws if the directory holds a home or Cordon's state, or is reached by an untrusted symlink.
std::string resolve_context(const std::string& written, const plan::Place& place);

class BuildContext : public SourceTree {
 public:
  // `directory` comes from `resolve_context`.
  BuildContext(std::string directory, dockerfile::IgnoreRules ignored, const policy::Policy& policy,
               const plan::Place& place);

  [[nodiscard]] std::optional<Entry> find(const std::string& path) const override;
  [[nodiscard]] std::vector<Entry> list(const Entry& directory) const override;
  [[nodiscard]] image::Attributes attributes(const Entry& entry) const override;
  [[nodiscard]] std::string link_target(const Entry& link) const override;
  [[nodiscard]] std::optional<FileContent> read(const Entry& file) const override;
  [[nodiscard]] std::string version(const Entry& entry) const override;
  [[nodiscard]] bool has_reliable_versions() const override { return !has_racy_entry_; }
  [[nodiscard]] std::string explain_absence(const std::string& path) const override;

  // A directory is listed only once, until this is called.
  void forget_listings() { listings_.clear(); }

  // Names the files that have been masked or withheld since the last call; empty if there are none.
  std::string take_notice();

 private:
  [[nodiscard]] std::string in_project(std::string_view path) const;
  [[nodiscard]] std::optional<std::string> resolve(const std::string& path) const;
  [[nodiscard]] bool admits(const Entry& entry) const;
  void note(std::set<std::string>& list, const std::string& path) const;

  std::string directory_;
  std::string project_;  // the workspace if that holds the context, or else the context
  Fd root_;
  Fd project_root_;
  dockerfile::IgnoreRules ignored_;
  workspace::Screening screening_;
  std::string screening_version_;
  workspace::Screen screen_;

  mutable std::map<std::string, std::vector<Entry>> listings_;
  mutable std::set<std::string> suspects_;  // the files that their names alone make worth screening
  mutable bool has_racy_entry_ = false;
  mutable std::mutex mutex_;  // for the next three
  mutable std::set<std::string> noted_;
  mutable std::set<std::string> masked_;
  mutable std::set<std::string> withheld_;
};

}  // namespace cordon::ops
