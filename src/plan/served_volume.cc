#include "plan/served_volume.h"

namespace cordon::plan {
namespace {

constexpr const char* kServedVolume = "/workspace";
// Forks and checkpoints copy the "upper" of each directory in "trees".
constexpr std::string_view kServedVolumeFiles = "trees/served/upper/files";

}  // namespace

void add_served_volume(const policy::Policy& policy, const Facts& facts, MountTree& tree) {
  if (!policy.is_served || policy.image || !tree.has_mounts() ||
      tree.plan().backend.traits.is_remote())
    return;
  if (tree.mount_containing(kServedVolume) != nullptr || tree.has_mount_within(kServedVolume))
    return;
  tree.add({Mount::Kind::storage, kServedVolume, join(facts.storage.directory, kServedVolumeFiles),
            "a private directory for the server's clients", true});
}

const Mount* find_served_volume(const Plan& plan) {
  const Mount* mount = plan.mount_containing(kServedVolume);
  const bool is_it = mount != nullptr && mount->kind == Mount::Kind::storage &&
                     mount->source.ends_with(kServedVolumeFiles);
  return is_it ? mount : nullptr;
}

}  // namespace cordon::plan
