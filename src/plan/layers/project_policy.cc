#include "plan/layers/project_policy.h"

#include <algorithm>

#include "policy/settings.h"
#include "sys/error.h"
#include "sys/hash.h"
#include "sys/path.h"
#include "sys/text.h"

namespace cordon {

std::optional<ProjectPolicy> find_project_policy(const Place& place) {
  ProjectPolicy policy{join(place.workspace.path, kProjectPolicyName)};
  if (!try_stat(kCurrentFolder, policy.path) && errno == ENOENT) return std::nullopt;
  const ResolvedPath file = resolve_path(policy.path);
  check_not_led_astray(kProjectPolicyName, file, place);
  if (!file.exists() || !S_ISREG(file.status.st_mode) ||
      file.status.st_size > off_t{kLargestPolicy})
    fail("{} is not a readable file of at most 4 MiB", policy.path);
  policy.content = read_file(kCurrentFolder, file.path);

  const std::string record = join(join(place.state_folder.path, kTrustFolder), trust_record(place));
  if (const std::optional<std::string> hash = try_read_link(kCurrentFolder, record)) {
    policy.trust = *hash == sha256_hex(policy.content) ? ProjectPolicy::Trust::given
                                                       : ProjectPolicy::Trust::outdated;
  }
  return policy;
}

// It may not start the command elsewhere, or send Cordon on a long walk of the host.
bool needs_no_trust(const Assignment& assignment, const Policy& base) {
  if (assignment.option() != "hide" && assignment.option() != "workdir")
    return is_no_wider(assignment, base);
  const std::vector<std::string_view> names = split(assignment.value, '/');
  return assignment.value.find_first_of("/~") != 0 && std::ranges::count(names, "..") == 0 &&
         std::ranges::count(names, "**") <= 1;
}

std::string trust_record(const Place& place) { return sha256_hex(place.workspace.path); }

}  // namespace cordon
