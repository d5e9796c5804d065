#include "backend/vm/jailer.h"

#include <linux/capability.h>

#include <algorithm>
#include <array>
#include <map>

#include "backend/vm/vm_paths.h"
#include "plan/host/facts.h"
#include "plan/view.h"

namespace cordon::backend::vm {
namespace {

using Kind = plan::Mount::Kind;

// Where QEMU's libraries and firmware may be.
constexpr std::array kProgramPaths = {
    "/lib",           "/lib64",           "/usr/lib",        "/usr/lib64",
    "/usr/local/lib", "/etc/ld.so.cache", "/usr/share/qemu", "/usr/share/seabios",
    "/nix/store",     "/gnu/store"};

// Whether the VM's kernel provides this mount itself, as with /proc and /dev.
bool is_kernel_provided(const plan::Mount& mount) {
  return mount.kind == Kind::processes || mount.kind == Kind::terminals ||
         mount.kind == Kind::device || mount.target == "/dev" ||
         (mount.kind == Kind::link && parent_of(mount.target) == "/dev");
}

bool is_system_mount(const plan::Mount& mount) {
  return mount.reason.origin == plan::MountReason::Origin::system ||
         mount.reason.origin == plan::MountReason::Origin::toolchain;
}

bool shows_processors(const plan::Mount& mount) {
  return mount.target == plan::kProcessors && is_system_mount(mount);
}

// How the VM may cache a mount of the host's files.
protocol::vm::Step::Kind caching_of(const plan::Mount& mount, const plan::Plan& plan) {
  using enum protocol::vm::Step::Kind;
  const bool is_tree =
      std::ranges::count(plan.trees, mount.target, &plan::StagedTreePlan::path) > 0;
  const bool is_own_home =
      mount.kind == Kind::storage && mount.source == plan.home && plan.shared_home.empty();
  if ((mount.writable && is_tree) || is_own_home || mount.private_layer) return exclusive;
  const bool is_steady =
      mount.kind != Kind::host || is_system_mount(mount) ||
      (is_within(mount.target, plan::kOwnDirectory) && mount.target != plan::kSharedObjects);
  return is_steady && !mount.writable ? cached : live;
}

std::string in_view(const std::string& path) { return join(kView, relative_to(path, "/")); }

plan::Mount directory_at(std::string target) {
  return {.kind = Kind::directory, .target = std::move(target), .make_target = true};
}

void add_programs(const MachineConfig& config, const plan::Plan& plan,
                  std::vector<plan::Mount>& mounts) {
  std::map<std::string, plan::Mount, PathOrder> found;
  const auto add = [&](const std::string& written) {
    const ResolvedPath path = resolve_path(written);
    if (!path.exists()) return;
    for (const Link& link : path.links) found[link.path] = {Kind::link, link.path, link.target};
    found[path.path] = {Kind::host, path.path, path.path, "", false, path.is_directory(), true};
  };
  for (const char* path : kProgramPaths) add(path);
  // A QEMU under another prefix has its libraries and firmware under that prefix.
  const std::string_view prefix = parent_of(parent_of(config.qemu));
  for (const std::string& path : {config.qemu, join(prefix, "lib"), join(prefix, "share/qemu")})
    add(path);
  for (const auto& [target, mount] : found) {
    if (is_within_any(parent_of(target), found)) continue;
    if (is_within(plan.state_directory, target))
      fail("the state directory lies in {}, which QEMU needs; set CORDON_STATE_DIR", target);
    mounts.push_back(mount);
  }
  // Paths that the plan hides must be masked among QEMU's files too.
  const auto mask_if_exposed = [&](const std::string& path) {
    if (is_within_any(path, found))
      mounts.push_back({.kind = Kind::mask, .target = path, .optional = true});
  };
  for (const plan::Mount& mount : plan.mounts) {
    if (mount.kind == Kind::mask) mask_if_exposed(mount.target);
  }
  for (const plan::StagedTreePlan& tree : plan.trees) {
    for (const std::string& path : tree.hidden) mask_if_exposed(join(tree.path, path));
  }
}

}  // namespace

Owner vm_user(const plan::Plan& plan) {
  constexpr Owner kAnyone = {1000, 1000};
  if (plan.has_vm_root) return plan.inside;  // no user namespace maps one to the other
  return plan.outside.uid != 0 ? plan.outside : kAnyone;
}

plan::Plan plan_jail(const plan::Plan& plan, const MachineConfig& config,
                     const std::vector<plan::Mount>& parts) {
  constexpr uint64_t kRoomForMountPoints = 64 << 20;
  constexpr uint64_t kOtherThreads = 128;
  plan::Plan outer{.name = plan.name,
                   .jail = plan.jail,
                   .is_detached = plan.is_detached,
                   .caller_is_root = plan.caller_is_root,
                   .inside = vm_user(plan),
                   .outside = plan.outside,
                   .landlock_abi = plan.landlock_abi,
                   .landlock_files = plan.landlock_files,
                   .tmpfs_bytes = kRoomForMountPoints,
                   .limits = {.all_processes = config.processors + kOtherThreads}};
  std::vector<plan::Mount>& mounts = outer.mounts;
  mounts.push_back({Kind::processes, "/proc", "", "", false, true, true});
  for (const char* path : plan::kMaskedInProc)
    mounts.push_back({.kind = Kind::mask, .target = path, .optional = true});
  for (const char* path : {"/dev/null", "/dev/urandom"})
    mounts.push_back({Kind::device, path, path, "", true, false, true});
  if (config.accelerator == kKvm) {
    mounts.push_back({Kind::device, kKvmDevice, kKvmDevice, "", true, false, true});
    if (plan.caller_is_root) mounts.back().shifted_owner = Owner();
  }
  add_programs(config, plan, mounts);
  mounts.push_back(
      {Kind::host, plan::kGuestPath, plan::find_helper(kGuestName), "", false, false, true});
  mounts.insert(mounts.end(), parts.begin(), parts.end());
  mounts.push_back(directory_at(kView));
  return outer;
}

void add_view(const plan::Plan& plan, plan::Plan& jail_plan) {
  jail_plan.filter = {.intercept_renames = plan.filter.intercept_renames,
                      .forbid_set_id = plan.filter.forbid_set_id};
  // The file server makes no other call on a tree during a rename, and knows directories only by
  // their paths. A paused machine would also miss its heartbeats.
  jail_plan.jail.pauses_for_renames = false;
  if (plan.has_vm_root) {
    // These reach only the files of the jail's own ids, and no read-only mount.
    constexpr CapabilitySet kIgnoresModes = 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER;
    constexpr CapabilitySet kForNesting = CapabilitySet{1} << CAP_SETFCAP;
    jail_plan.capabilities = (plan.capabilities & ~kForNesting) | kIgnoresModes;
    jail_plan.subordinate_ids = plan.subordinate_ids;
  }
  jail_plan.image = plan.image;
  jail_plan.staging = plan.staging;
  for (const plan::StagedTreePlan& tree : plan.trees)
    jail_plan.trees.emplace_back(tree).path = in_view(tree.path);
  std::vector<plan::Mount>& mounts = jail_plan.mounts;
  for (plan::Mount mount : plan.mounts) {
    if (is_kernel_provided(mount)) continue;
    if (shows_processors(mount)) mount = directory_at(mount.target);
    // The VM mounts its own tmpfs there. Beneath it, root could fill the host's memory.
    if (mount.kind == Kind::memory) mount.writable = false;
    mount.target = in_view(mount.target);
    mounts.push_back(std::move(mount));
  }
  const auto root = std::ranges::find(mounts.rbegin(), mounts.rend(), kView, &plan::Mount::target);
  mounts.insert(root.base(), {directory_at(in_view("/proc")), directory_at(in_view("/dev"))});
}

// The host's submounts show through a share by themselves. The VM needs a separate mount only
// for a path that differs from its parent in caching or writability, or that is or lies in a tmpfs.
std::vector<protocol::vm::Step> steps_for(const plan::Plan& plan) {
  using enum protocol::vm::Step::Kind;
  const bool has_own_root = plan.image.has_value();
  std::vector<protocol::vm::Step> steps = {
      {has_own_root ? exclusive : cached, "/", "", has_own_root}};
  std::map<std::string, protocol::vm::Step::Kind, PathOrder> mounted_kinds = {{"/", steps[0].kind},
                                                                              {"/dev", memory}};
  for (const plan::Mount& mount : plan.mounts) {
    if (is_kernel_provided(mount) || mount.kind == Kind::image || mount.kind == Kind::seed ||
        mount.kind == Kind::pin || (mount.kind == Kind::mask && mount.optional))
      continue;
    std::string_view above = parent_of(mount.target);
    while (!mounted_kinds.contains(above)) above = parent_of(above);
    const protocol::vm::Step::Kind parent_kind = mounted_kinds.find(above)->second;
    protocol::vm::Step::Kind kind = caching_of(mount, plan);
    if (mount.kind == Kind::freeze && parent_kind != memory) kind = parent_kind;
    if (mount.kind == Kind::memory) kind = memory;
    if (mount.kind == Kind::link) kind = link;
    if (shows_processors(mount)) kind = processors;
    if ((kind == link && parent_kind != memory) || (kind == cached && parent_kind == cached))
      continue;
    steps.push_back({kind, mount.target, kind == link ? mount.source : "",
                     mount.writable || mount.private_layer, mount.is_directory,
                     parent_kind == memory});
    mounted_kinds[mount.target] = kind;
  }
  if (plan.disk) steps.push_back({disk, plan.disk->target, "", true});
  return steps;
}

}  // namespace cordon::backend::vm
