#include "remote/sync_set.h"

#include <sys/utsname.h>

#include <algorithm>

#include "base/hash.h"
#include "base/text.h"
#include "confine/mount_points.h"
#include "plan/memory_limit.h"
#include "workspace/copy.h"

namespace cordon::remote {
namespace {

using Kind = plan::Mount::Kind;

bool is_sync_root(const plan::Mount& mount) {
  return mount.kind == Kind::storage ||
         (mount.kind == Kind::host && mount.target != plan::kGuestPath);
}

bool lies_in_home(const plan::Plan& plan, const plan::Mount& mount) {
  const plan::Mount* cover = plan.mount_containing(parent_of(mount.target));
  return cover != nullptr && cover->kind == Kind::storage && cover->source == plan.home;
}

std::string value_of(const plan::Plan& plan, std::string_view name) {
  const auto found = std::ranges::find(plan.environment, name, &policy::Variable::name);
  return found != plan.environment.end() ? found->value.value_or("") : "";
}

// When root runs Cordon, the workload may read only what the tree's owner or everyone can.
bool is_readable(const Stat& status, const std::optional<Owner>& owner) {
  const mode_t needed = S_ISDIR(status.st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
  return !owner || status.st_uid == owner->uid || (status.st_mode & needed) == needed;
}

// What lies under another mount is not sent: the sandbox cannot see it, and it may hold hidden
// files.
SentTree open_host_directory(const plan::Plan& plan, const plan::Mount& directory) {
  std::map<std::string, Admission, PathOrder> covered;
  for (const plan::Mount& mount : plan.mounts) {
    const bool covers =
        mount.kind == Kind::mask || mount.kind == Kind::memory || is_sync_root(mount);
    if (covers && mount.target != directory.target && is_within(mount.target, directory.target))
      covered.emplace(relative_to(mount.target, directory.target),
                      mount.kind == Kind::mask ? Admission::none : Admission::empty);
  }
  return {open_without_links(directory.source, kOpenDirectory), false,
          [covered, owner = directory.shifted_owner](const std::string& path, const Stat& status) {
            if (const auto found = covered.find(path); found != covered.end()) return found->second;
            return is_readable(status, owner) ? Admission::whole : Admission::none;
          }};
}

SentTree open_host_file(const plan::Plan& plan, const plan::Mount& file, size_t number) {
  const Fd parent = open_without_links(std::string(parent_of(file.source)), O_PATH);
  const std::string name(base_name(file.source));
  const Stat status = stat_entry(parent, name).value_or(Stat{});
  if (!S_ISREG(status.st_mode))
    fail("{} is no plain file, so it cannot be sent to another machine", file.source);
  const std::string path = join(plan.scratch, std::to_string(number));
  make_directory(kCurrentDirectory, path, 0755);
  Fd directory = open_file(kCurrentDirectory, path, kOpenDirectory);
  workspace::copy_leaf(
      parent, name, status, directory, protocol::kSyncRootFile,
      {status.st_mode & (S_IFMT | ACCESSPERMS), status.st_mtim, owner_of(stat_of(directory))});
  return {std::move(directory), true};
}

}  // namespace

std::vector<const plan::Mount*> sync_roots_of(const plan::Plan& plan) {
  std::vector<const plan::Mount*> sync_roots;
  for (const plan::Mount& mount : plan.mounts) {
    if (is_sync_root(mount)) sync_roots.push_back(&mount);
  }
  // The workspace and the writable trees come first, so that they keep their numbers, and with
  // those their remote copies, when other paths are added or removed.
  std::ranges::stable_partition(sync_roots, [&](const plan::Mount* mount) {
    return mount->kind == Kind::storage || mount->target == plan.workspace;
  });
  return sync_roots;
}

std::string remote_copy_key(const plan::Plan& plan) {
  utsname machine{};
  uname(&machine);
  return sha256_hex(fmt::format("{}\n{}\n{}", machine.nodename, plan.scratch, plan.workspace))
      .substr(0, 24);
}

remote_message::SandboxSpec sandbox_spec_for(const plan::Plan& plan) {
  const auto amount = [](const std::optional<plan::Limit>& limit) {
    return limit ? limit->value : 0;
  };
  const plan::LimitPlan& limits = plan.limits;
  remote_message::SandboxSpec spec{
      .side = plan.remote.value().kind,
      .key = remote_copy_key(plan),
      .is_ephemeral = plan.is_ephemeral,
      .workspace = plan.workspace,
      .home = value_of(plan, "HOME"),
      .user = value_of(plan, "USER"),
      .inside = plan.inside,
      .capabilities = plan.capabilities,
      .filter = plan.filter,
      .memory = amount(limits.memory),
      .cpus = plan.remote.value().has_default_cpus ? 0 : amount(limits.cpus),
      .pids = limits.pids->enforcer == protocol::Enforcer::engine ? amount(limits.pids) : 0,
      .disk = amount(limits.disk),
      .timeout = amount(limits.timeout),
      .has_terminal = limits.all_processes > amount(limits.pids) + 1,
      .outlives_memory_limit = plan::outlives_memory_limit(plan)};
  for (const plan::Mount* sync_root : sync_roots_of(plan))
    spec.sync_roots.push_back(
        {sync_root->target, sync_root->is_directory, sync_root->kind == Kind::storage});
  for (const plan::Mount& mount : plan.mounts) {
    if (mount.kind == Kind::file && parent_of(mount.target) == plan::kOwnDirectory)
      spec.files.push_back({mount.target, mount.source + std::string(mount.suffix.bytes)});
    if (mount.kind == Kind::link && !lies_in_home(plan, mount))
      spec.links.push_back({mount.target, mount.source});
  }
  return spec;
}

void populate_home(const plan::Plan& plan) {
  for (const plan::Mount& mount : plan.mounts) {
    if (!lies_in_home(plan, mount)) continue;
    const std::string_view inner =
        relative_to(mount.target, plan.mount_containing(parent_of(mount.target))->target);
    Fd directory = open_without_links(plan.home, O_PATH);
    for (const std::string_view name : split(parent_of(inner), '/')) {
      confine::make_mount_point(directory, std::string(name), true, plan);
      directory = open_beneath(directory, name, O_PATH);
    }
    const std::string name(base_name(inner));
    if (mount.kind == Kind::seed) {
      confine::place_seed(directory, mount, plan);
    } else if (mount.kind == Kind::link) {
      confine::place_link(directory, name, mount.source, plan);
    } else {
      confine::make_mount_point(directory, name, mount.is_directory, plan);
    }
  }
}

std::vector<SentTree> open_sync_set(const plan::Plan& plan) {
  std::vector<SentTree> trees;
  for (const plan::Mount* sync_root : sync_roots_of(plan)) {
    if (sync_root->kind == Kind::storage) {
      trees.push_back({open_without_links(sync_root->source, O_PATH), true});
    } else {
      trees.push_back(sync_root->is_directory ? open_host_directory(plan, *sync_root)
                                              : open_host_file(plan, *sync_root, trees.size()));
    }
  }
  return trees;
}

std::vector<SentTree> open_staged_sync_set(const plan::Plan& plan) {
  std::vector<SentTree> trees;
  for (const plan::Mount* sync_root : sync_roots_of(plan)) {
    const bool is_staged =
        std::ranges::count(plan.trees, sync_root->target, &plan::StagedTreePlan::path) > 0;
    trees.push_back({is_staged ? open_without_links(sync_root->source, O_PATH) : Fd(), true});
  }
  return trees;
}

Receiver open_receiver(const plan::Plan& plan) {
  Receiver receiver{.drafts = join(plan.scratch, "drafts"), .owner = plan.outside};
  for (const plan::Mount* sync_root : sync_roots_of(plan)) {
    receiver.trees.push_back(
        {sync_root->kind == Kind::storage ? open_without_links(sync_root->source, O_PATH) : Fd()});
  }
  return receiver;
}

std::vector<VolumeBind> volume_binds(const plan::Plan& plan) {
  std::vector<VolumeBind> binds;
  for (const plan::Mount* sync_root : sync_roots_of(plan)) {
    binds.push_back(
        {join(std::to_string(binds.size()), sync_root->is_directory ? "" : protocol::kSyncRootFile),
         sync_root->target, sync_root->is_directory, sync_root->kind == Kind::storage});
  }
  for (const char* name : protocol::kVolumeSystemFiles) {
    if (plan.mount_containing(join("/etc", name)) == nullptr)
      binds.push_back({join(protocol::kVolumeSystemPart, name), join("/etc", name), false});
  }
  binds.push_back({protocol::kVolumeOwnPart, plan::kOwnDirectory});
  std::ranges::sort(binds, PathOrder(), &VolumeBind::target);
  return binds;
}

}  // namespace cordon::remote
