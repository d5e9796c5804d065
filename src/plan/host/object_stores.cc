#include "plan/host/object_stores.h"

#include <algorithm>

#include "base/text.h"
#include "base/wall_clock.h"

namespace cordon::plan {
namespace {

// A workload that has written real files could otherwise have a later run show any repository.
bool may_be_a_workloads(const std::string& path, const Stat& status, const Place& place) {
  return std::ranges::any_of(place.writable, [&](const auto& entry) {
    return is_within(path, entry.first) &&
           nanoseconds(status.st_ctim) >= entry.second - kFileClockLag;
  });
}

bool is_object_store(const ResolvedPath& path) {
  return path.is_directory() && base_name(path.path) == "objects" &&
         try_stat(kCurrentDirectory, join(path.path, "pack")) &&
         try_stat(kCurrentDirectory, join(parent_of(path.path), "HEAD"));
}

void add_alternates(const std::string& objects, const Place& place, int depth,
                    ObjectStores& found) {
  constexpr int kMaxDepth = 5;  // as in git
  const std::string list = join(objects, "info/alternates");
  const std::optional<Stat> status = try_stat(kCurrentDirectory, list);
  if (!status || !S_ISREG(status->st_mode) || depth > kMaxDepth) return;
  if (may_be_a_workloads(list, *status, place) || !resolve_path(list).links.empty()) {
    found.distrusted = list;
    return;
  }
  const std::string text = try_read_file(kCurrentDirectory, list).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with('#')) continue;
    ResolvedPath store =
        resolve_path(line.starts_with('/') ? std::string(line) : join(objects, line));
    const auto is_planted = [&](const Link& link) { return !planted_in(link, place).empty(); };
    if (!is_object_store(store) || exposure(store.path, place) ||
        is_within(store.path, place.workspace.path) ||
        std::ranges::any_of(store.links, is_planted) ||
        std::ranges::count(found.alternates, store.path, &ResolvedPath::path) > 0)
      continue;
    found.has_relative_alternate |= depth == 0 && !line.starts_with('/');
    found.alternates.push_back(store);
    add_alternates(store.path, place, depth + 1, found);
  }
}

}  // namespace

ObjectStores find_object_stores(const Place& place,
                                const std::optional<OutsideRepository>& repository) {
  if (repository && !repository->points_back) return {};
  const std::string git =
      repository ? repository->directory.path : join(place.workspace.path, ".git");
  ResolvedPath own{join(git, "objects")};
  own.status = try_stat(kCurrentDirectory, own.path).value_or(Stat{});
  if (!S_ISDIR(own.status.st_mode) ||
      !S_ISDIR(try_stat(kCurrentDirectory, git).value_or(Stat{}).st_mode))
    return {};
  ObjectStores found{own};
  add_alternates(own.path, place, 0, found);
  return found;
}

}  // namespace cordon::plan
