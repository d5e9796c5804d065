#include "ops/path_filter.h"

#include <algorithm>

#include "base/error.h"
#include "base/glob.h"
#include "sys/resolve.h"
#include "workspace/databases.h"

namespace cordon::ops {
namespace {

bool matches(const std::string& pattern, const std::string& path) {
  return is_within(path, pattern) ||
         (has_wildcards(pattern) && glob_matches(pattern + "/**", path));
}

}  // namespace

PathFilter::PathFilter(const std::vector<std::string>& paths, const std::string& workspace)
    : typed_(paths) {
  if (paths.empty()) return;
  const std::string here = current_directory();
  for (const std::string& path : paths) {
    const std::string absolute = normalize(
        path.starts_with('/') ? path : join(is_within(here, workspace) ? here : workspace, path));
    if (path.empty() || !is_within(absolute, workspace))
      fail("'{}' is not in the workspace {}", path, workspace);
    patterns_.emplace_back(relative_to(absolute, workspace));
  }
}

bool PathFilter::takes(const std::string& shown_path) const {
  return patterns_.empty() || std::ranges::any_of(patterns_, [&](const std::string& pattern) {
           return matches(pattern, shown_path);
         });
}

bool PathFilter::takes_with_its_database(const workspace::Change& change) const {
  const std::string path = workspace::shown_path(change);
  if (!change.is_database) return takes(path);
  return std::ranges::any_of(workspace::kDatabaseSuffixes, [&](std::string_view suffix) {
    return takes(std::string(workspace::database_of(path)).append(suffix));
  });
}

bool PathFilter::reaches_into(std::string_view directory) const {
  return std::ranges::any_of(
      patterns_, [&](const std::string& pattern) { return is_within(pattern, directory); });
}

void PathFilter::check_all_match(const workspace::ChangeSet& set) const {
  for (size_t index = 0; index < patterns_.size(); ++index) {
    const auto is_taken = [&](const auto& change) {
      return matches(patterns_[index], workspace::shown_path(change));
    };
    if (std::ranges::none_of(set.changes, is_taken) && std::ranges::none_of(set.refs, is_taken)) {
      fail("no staged change matches '{}'; `cordon diff --name-status` lists them", typed_[index]);
    }
  }
}

}  // namespace cordon::ops
