#include "workspace/git/tracked.h"

#include <algorithm>

#include "base/path.h"
#include "plan/host/git_directories.h"

namespace cordon::workspace {

const TrackedFiles::Repository* TrackedFiles::repository_of(std::string_view path) const {
  const std::scoped_lock lock(mutex_);
  for (std::string_view top = parent_of(path);; top = parent_of(top)) {
    auto known = by_directory_.find(top);
    if (known == by_directory_.end()) {
      known = by_directory_.emplace(top, std::nullopt).first;
      const auto directory = plan::find_git_directory(join(work_tree_, top));
      const auto bytes =
          directory ? try_read_file(kCurrentDirectory, join(*directory, "index")) : std::nullopt;
      if (auto index = bytes ? GitIndex::parse(*bytes) : std::nullopt; index && directory)
        known->second = {std::string(top), *directory, std::move(*index)};
    }
    if (known->second) return &*known->second;
    if (top.empty()) return nullptr;
  }
}

const GitIndex::Entry* TrackedFiles::find(std::string_view path) const {
  const Repository* repository = repository_of(path);
  return repository != nullptr ? repository->index.find(relative_to(path, repository->top))
                               : nullptr;
}

bool TrackedFiles::has_beneath(std::string_view directory) const {
  const Repository* repository = repository_of(directory);
  if (repository == nullptr) return false;
  const std::string prefix = std::string(relative_to(directory, repository->top)) + "/";
  const std::vector<GitIndex::Entry>& entries = repository->index.entries;
  const auto next = std::ranges::lower_bound(entries, prefix, {}, &GitIndex::Entry::path);
  return next != entries.end() && next->path.starts_with(prefix);
}

bool TrackedFiles::is_untracked(std::string_view path) const {
  const Repository* repository = repository_of(path);
  return repository != nullptr && !repository->index.is_split() &&
         repository->index.find(relative_to(path, repository->top)) == nullptr;
}

}  // namespace cordon::workspace
