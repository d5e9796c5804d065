#include "state/volumes.h"

#include <algorithm>

#include "confine/mount_points.h"
#include "plan/devcontainer_plan.h"
#include "plan/served_volume.h"
#include "state/image_copy.h"
#include "state/owned_layers.h"
#include "state/owner_records.h"
#include "state/subordinate_ownership.h"
#include "sys/tree.h"
#include "workspace/copy.h"
#include "workspace/image_layer.h"

namespace cordon::state {
namespace {

// Holds the volume's path inside. Forks and checkpoints copy a layer's file of this name.
constexpr const char* kVolumeTargetFile = "source";

// Relative to the sandbox's directory.
std::vector<std::string> list_volumes(FdRef sandbox) {
  std::vector<std::string> volumes;
  const Fd trees = try_open(sandbox, "trees", kOpenDirectory);
  for (const DirectoryEntry& entry :
       trees ? list_directory(trees) : std::vector<DirectoryEntry>()) {
    if (entry.name.starts_with(plan::kVolumePrefix)) volumes.push_back(join("trees", entry.name));
  }
  return volumes;
}

void fill_volume(const plan::PlannedVolume& volume, FdRef storage, const plan::Plan& plan) {
  remove_tree(storage, "upper");
  make_directory(storage, "upper", S_IRWXU);
  const Fd upper = open_file(storage, "upper", kOpenDirectory);
  const std::string files(base_name(plan::kVolumeFiles));
  const image::Stack stack(layers_of(plan.image.value()));
  const std::optional<image::StackEntry> top = stack.find(volume.target);
  std::vector<Ownership> owners;
  if (top && top->type() == S_IFDIR) {
    copy_stack(stack, top->path, upper, files, owner_of(stat_of(upper)));
    const auto list = [&](const image::StackEntry& entry, FdRef /*holder*/) {
      const Owner owner = stack.attributes(entry).owner;
      if (owner != Owner())
        owners.push_back(
            {join(files, relative_to(entry.path, top->path)), owner.uid, owner.gid, {0}});
      return true;
    };
    list(*top, upper);
    stack.walk(top->path, list);
  } else {
    make_directory(upper, files, 0755);
  }
  write_owners(storage, std::move(owners));
  create_file(storage, workspace::kCopiedMark, "", 0600);
}

}  // namespace

void prepare_volumes(const plan::Plan& plan) {
  if (const plan::Mount* served = plan::find_served_volume(plan)) {
    make_directories(served->source, S_IRWXU);
    const Fd upper = open_file(kCurrentDirectory, std::string(parent_of(served->source)), O_PATH);
    workspace::chown_tree(open_own(upper, base_name(served->source), kOpenDirectory), plan.outside);
  }
  if (!plan.devcontainer) return;
  for (const plan::PlannedVolume& volume : plan.devcontainer->volumes) {
    make_directories(volume.storage, S_IRWXU);
    const Fd storage = open_file(kCurrentDirectory, volume.storage, kOpenDirectory);
    if (!stat_entry(storage, kVolumeTargetFile))
      replace_file(storage, kVolumeTargetFile, volume.target);
    if (!stat_entry(storage, workspace::kCopiedMark)) fill_volume(volume, storage, plan);
    workspace::chown_tree(open_own(storage, "upper", kOpenDirectory), plan.outside);
    const image::Stack nothing({});
    if (!plan.subordinate_ids) {
      switch_to_records(storage, nothing);
    } else if (!stat_entry(storage, workspace::kOwnersFile)) {
      switch_to_list(storage, list_recorded_owners(storage, nothing));
    }
  }
}

bool has_volume_files(FdRef sandbox) {
  return std::ranges::any_of(list_volumes(sandbox), [&](const std::string& volume) {
    return confine::has_data(sandbox, join(volume, plan::kVolumeFiles));
  });
}

std::vector<std::string> volume_targets(FdRef sandbox) {
  std::vector<std::string> targets;
  for (const std::string& volume : list_volumes(sandbox)) {
    if (auto target = try_read_file(sandbox, join(volume, kVolumeTargetFile)))
      targets.push_back(std::move(*target));
  }
  return targets;
}

}  // namespace cordon::state
