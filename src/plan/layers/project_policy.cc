#include "plan/layers/project_policy.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/settings.h"

namespace cordon::plan {
namespace {

ProjectPolicy read_policy(const std::string& path, const Place& place) {
  const ResolvedPath file = resolve_path(path);
  check_no_symlink_escape(kProjectPolicyName, file, place);
  if (!file.exists() || !S_ISREG(file.status.st_mode) ||
      file.status.st_size > off_t{kMaxPolicySize})
    fail("{} is not a readable file of at most 4 MiB", path);
  ProjectPolicy policy{path, read_file(kCurrentDirectory, file.path)};
  policy.trust = find_trust(trust_record(parent_of(path)), policy.content, place);
  return policy;
}

}  // namespace

std::optional<ProjectPolicy> find_project_policy(const Place& place) {
  const std::string path = join(place.workspace.path, kProjectPolicyName);
  if (!try_stat(kCurrentDirectory, path) && errno == ENOENT) return std::nullopt;
  return read_policy(path, place);
}

std::vector<ProjectPolicy> find_outer_policies(const Place& place) {
  std::vector<ProjectPolicy> found;
  for (auto above = parent_of(place.workspace.path); !is_within(place.caller.home.path, above);
       above = parent_of(above)) {
    const std::string path = join(above, kProjectPolicyName);
    const std::optional<Stat> status = try_stat(kCurrentDirectory, path);
    if (!status ||
        (status->st_uid != place.caller.ids.uid && status->st_uid != place.workspace.status.st_uid))
      continue;
    found.push_back(read_policy(path, place));
  }
  return found;
}

// An untrusted file may not start the command outside the workspace, or make Cordon walk large
// parts of the host.
bool needs_no_trust(const policy::Assignment& assignment, const policy::Policy& base) {
  if (!assignment.setting->has(policy::Setting::project_path))
    return policy::is_no_wider(assignment, base);
  const std::vector<std::string_view> names = split(assignment.value, '/');
  return assignment.value.find_first_of("/~") != 0 && std::ranges::count(names, "..") == 0 &&
         std::ranges::count(names, "**") <= 1;
}

std::string trust_record(std::string_view project, std::string_view container) {
  return join(kTrustDirectory, sha256_hex(project)) +
         (container.empty() ? "" : "." + sha256_hex(container));
}

ProjectPolicy::Trust find_trust(const std::string& record, const std::string& content,
                                const Place& place) {
  const std::optional<std::string> hash =
      try_read_link(kCurrentDirectory, join(place.state_directory.path, record));
  if (!hash) return ProjectPolicy::Trust::none;
  return *hash == sha256_hex(content) ? ProjectPolicy::Trust::given
                                      : ProjectPolicy::Trust::outdated;
}

}  // namespace cordon::plan
