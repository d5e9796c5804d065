// The directories in which the workspace's git repository has its objects.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/host/git_directories.h"
#include "plan/host/place.h"

namespace cordon::plan {

struct ObjectStores {
  std::optional<ResolvedPath> own;
  // Those that it borrows from, directly or not, as after `git clone --reference`.
  std::vector<ResolvedPath> alternates;
  bool has_relative_alternate = false;
  std::string distrusted;  // a list of alternates that is not followed
};

ObjectStores find_object_stores(const Place& place,
                                const std::optional<OutsideRepository>& repository);

}  // namespace cordon::plan
