#include "plan/host/beside.h"

#include <algorithm>

#include "base/wall_clock.h"
#include "plan/home_view.h"
#include "sys/tree.h"

namespace cordon::plan {
namespace {

// Empty files and directories may be old mount points, and symlinks may be Cordon's, so neither
// counts as content. Anything that cannot be opened does.
bool has_content(FdRef directory, std::string_view path, int depth = 0) {
  const Fd entry = try_open_beneath(directory, path, O_PATH | O_NOFOLLOW);
  if (!entry) return errno != ENOENT;
  const Stat status = stat_of(entry);
  if (!S_ISDIR(status.st_mode)) return S_ISREG(status.st_mode) && status.st_size > 0;
  const Fd listing = try_open(entry, ".", kOpenDirectory);
  return !listing || depth > kMaxTreeDepth ||
         std::ranges::any_of(list_directory(listing), [&](const DirectoryEntry& each) {
           return has_content(listing, each.name, depth + 1);
         });
}

bool has_content_in(const std::string& top, std::string_view path) {
  const Fd directory = try_open(kCurrentDirectory, top, O_PATH);
  return directory && has_content(directory, path);
}

}  // namespace

bool find_files_beside(const policy::Policy& policy, const Facts& facts) {
  const std::string_view parent = parent_of(facts.place.workspace.path);
  const std::string& home = private_home_path(facts);
  if (parent == home || parent == "/") return true;
  if (is_within(parent, home) &&
      has_content_in(home_storage(policy, facts), relative_to(parent, home)))
    return true;
  if (!facts.image || (is_within(parent, home) && facts.image_user.home.empty())) return false;
  const std::string layer = image_layer_of(facts.storage.directory, facts.image->id);
  std::vector<std::string> tops = {join(layer, "upper"), join(layer + kImageCopySuffix, "copy")};
  for (const ImageLayer& each : facts.image->layers) tops.push_back(each.files);
  return std::ranges::any_of(
      tops, [&](const std::string& top) { return has_content_in(top, relative_to(parent, "/")); });
}

std::vector<std::string> find_left_beside(const Plan& plan, int64_t time) {
  std::vector<std::string> left;
  const Fd home = try_open(kCurrentDirectory, plan.home, O_PATH);
  for (auto above = parent_of(plan.workspace); home && is_within(above, plan.home_inside);
       above = parent_of(above)) {
    const Fd listing = try_open_beneath(home, relative_to(above, plan.home_inside), kOpenDirectory);
    for (const DirectoryEntry& entry :
         listing ? list_directory(listing) : std::vector<DirectoryEntry>()) {
      std::string path = join(above, entry.name);
      const bool is_programs = above == plan.home_inside &&
                               (entry.name.starts_with('.') || entry.name == "go" ||
                                std::ranges::count(plan.users.image_home_copies, entry.name) > 0);
      const Stat status = try_stat(listing, entry.name).value_or(Stat{});
      if (is_programs || nanoseconds(status.st_ctim) < time || is_within(plan.workspace, path))
        continue;
      // Cordon itself creates seeds, symlinks and empty mount points.
      const auto is_in_it = [&](const Mount& mount) { return is_within(mount.target, path); };
      const auto is_seed_in_it = [&](const Mount& mount) {
        return mount.kind == Mount::Kind::seed && is_in_it(mount);
      };
      const bool is_bare_entry =
          !S_ISDIR(status.st_mode) && std::ranges::none_of(plan.mounts, is_in_it);
      if (is_bare_entry ||
          (std::ranges::none_of(plan.mounts, is_seed_in_it) && has_content(listing, entry.name)))
        left.push_back(std::move(path));
    }
  }
  return left;
}

}  // namespace cordon::plan
