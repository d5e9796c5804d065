// Says what the host's git tracks in a work tree. The nearest repository decides for each path. The
// sandbox's own index is never asked, as the workload writes it.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "workspace/git/index.h"

namespace cordon::workspace {

// Safe to use from several threads.
class TrackedFiles {
 public:
  explicit TrackedFiles(std::string work_tree) : work_tree_(std::move(work_tree)) {}

  // Null if git does not track the path.
  [[nodiscard]] const GitIndex::Entry* find(std::string_view path) const;
  [[nodiscard]] bool has(std::string_view path) const { return find(path) != nullptr; }
  [[nodiscard]] bool has_beneath(std::string_view directory) const;
  // Whether the path is in a repository that does not track it.
  [[nodiscard]] bool is_untracked(std::string_view path) const;

  struct Repository {
    std::string top;        // its work tree, relative to this one
    std::string directory;  // its git directory, as an absolute path
    GitIndex index;
  };
  // Null if the path is in no repository that has an index.
  [[nodiscard]] const Repository* repository_of(std::string_view path) const;

 private:
  std::string work_tree_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::optional<Repository>, std::less<>> by_directory_;
};

}  // namespace cordon::workspace
