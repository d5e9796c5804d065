// One repository that both the host and the sandbox have, with the refs of each side and of their
// base. Git is started only for what needs it.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "workspace/git/ref_baseline.h"
#include "workspace/git/refs.h"
#include "workspace/versions.h"

namespace cordon::workspace {

// Each `directory` below is a git directory, relative to the tree: the repository's own, or that of
// one of its linked work trees.
class Repository {
 public:
  // `changes` must have the sandbox's new objects by the time that git is needed.
  Repository(Versions& versions, std::string common_directory, const std::vector<Change>& changes);

  [[nodiscard]] const std::string& common() const { return common_; }
  [[nodiscard]] Versions& versions() const { return versions_; }
  // Has the objects of both sides.
  ScratchRepository& git();
  // These two say which of the objects that git has made are results: one, or all from `tip` back
  // to the `known` commits.
  void keep_object(std::string id) { results_.insert(std::move(id)); }
  void keep_history(const std::string& tip, const std::vector<std::string>& known);
  void add_new_objects(std::vector<Change>& changes) const;

  // These throw GitFailure if git cannot read a reftable.
  const Refs& own(const std::string& directory);
  const Refs& host(const std::string& directory);
  // Returns nullopt if the base's value is not known.
  std::optional<std::string> base_of(const std::string& directory, const std::string& name);
  std::optional<std::string> base_stashes();
  // The commit that a work tree's HEAD names, which is empty on an unborn branch.
  std::string own_commit(const std::string& directory);
  std::string host_commit(const std::string& directory);
  std::optional<std::string> base_commit(const std::string& directory);
  // The host's commit that a sync began to merge into the work tree's branch, if that lacks it.
  std::optional<std::string> unconcluded_merge(const std::string& directory);

  // The git directories of the host's work trees.
  std::vector<std::string> checkouts();
  [[nodiscard]] bool is_reftable() const { return format_.is_reftable; }

 private:
  Refs read(const GitFileReader& reader);
  std::optional<std::string> stored_base_of(const std::string& directory, const std::string& name);
  const std::optional<Refs>& base(const std::string& directory);

  Versions& versions_;
  std::string common_;
  const std::vector<Change>& changes_;
  GitFormat format_;
  RefBaseline recorded_bases_;
  std::unique_ptr<ScratchRepository> git_;
  std::unique_ptr<ScratchRepository> tables_;
  std::set<std::string> results_;
  std::map<std::string, Refs> own_;
  std::map<std::string, Refs> host_;
  std::map<std::string, std::optional<Refs>> base_;
  bool lacks_base_ = false;  // set by the base's readers
};

}  // namespace cordon::workspace
