#include "plan/plan.h"

#include <linux/capability.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "plan/agent_view.h"
#include "plan/environment.h"
#include "plan/fit.h"
#include "plan/fork_layers.h"
#include "plan/host/facts.h"
#include "plan/identity.h"
#include "plan/memory_limit.h"
#include "plan/staging_plan.h"
#include "plan/view.h"
#include "plan/vm_root.h"
#include "policy/units.h"
#include "sys/landlock.h"

namespace cordon::plan {
namespace {

std::string choose_workdir(const policy::Policy& policy, const Place& place) {
  const std::string& start = is_within(place.current_directory, place.workspace.path)
                                 ? place.current_directory
                                 : place.workspace.path;
  return normalize(absolute_path(policy.workdir.value_or("."), start, place.caller.home.path));
}

// The cgroup that enforces this controller's limit, if any does.
std::optional<protocol::Enforcer> cgroup_for(const char* controller, const Facts& facts,
                                             const Traits& traits) {
  if (facts.confirmed) {
    const auto found = facts.confirmed->find(controller);
    if (found == facts.confirmed->end()) return std::nullopt;
    return found->second.is_v2 ? protocol::Enforcer::cgroup_v2 : protocol::Enforcer::cgroup_v1;
  }
  if (traits.has_daemon || traits.is_remote()) return protocol::Enforcer::engine;
  if (facts.cgroups.v2_controllers.contains(controller)) return protocol::Enforcer::cgroup_v2;
  if (facts.cgroups.v1_directories.contains(controller)) return protocol::Enforcer::cgroup_v1;
  return std::nullopt;
}

Limit plan_processes(std::optional<uint64_t> asked, const Facts& facts, const Traits& traits) {
  const uint64_t count = asked.value_or(policy::kDefaultProcesses);
  // The host's cgroup would count the emulated kernel's own threads.
  if (traits.emulates_kernel) return {count, protocol::Enforcer::guest};
  if (traits.is_vm || (!asked && !traits.has_daemon)) return {count, protocol::Enforcer::rlimit};
  // Without a user namespace, an rlimit counts all of the user's processes.
  return {count, cgroup_for("pids", facts, traits)
                     .value_or(traits.view == FileView::rules ? protocol::Enforcer::guest
                                                              : protocol::Enforcer::rlimit)};
}

LimitPlan plan_limits(const policy::Limits& asked, const Facts& facts, const Traits& traits) {
  const auto limit = [&](std::optional<uint64_t> value,
                         const char* controller) -> std::optional<Limit> {
    if (!value) return std::nullopt;
    if (traits.is_vm) return Limit{*value, protocol::Enforcer::guest};
    const std::optional<protocol::Enforcer> cgroup = cgroup_for(controller, facts, traits);
    if (!cgroup && traits.emulates_kernel)
      throw Unsupported(
          fmt::format("can limit {} only with a cgroup, and there is none", controller));
    return Limit{*value, cgroup.value_or(protocol::Enforcer::watchdog)};
  };
  const bool has_launcher = traits.view == FileView::engine && !traits.has_daemon;
  LimitPlan plan{.memory = limit(asked.memory, "memory"),
                 .cpus = limit(asked.cpus, "cpu"),
                 .pids = plan_processes(asked.pids, facts, traits),
                 // A container on another machine has its engine's limit on storage.
                 .guards_free_space = !(facts.received_mounts && traits.has_daemon),
                 .engine_processes = has_launcher ? 1U : 0U,
                 .engine_memory = traits.own_memory,
                 .cgroups = facts.cgroups};
  // Leave room for the guest, a terminal's session leader, and the subreaper.
  plan.all_processes =
      plan.pids->value + (facts.has_terminal ? 2 : 1) + (traits.shares_host ? 1 : 0);
  if (asked.disk) plan.disk = {*asked.disk, protocol::Enforcer::watchdog};
  if (asked.timeout)
    plan.timeout = {static_cast<uint64_t>(asked.timeout->count()), protocol::Enforcer::timer};
  return plan;
}

void plan_filter(const policy::Policy& policy, const Facts& facts, Plan& plan) {
  // Files written through an idmapped mount belong to another user on disk, often root.
  const bool writes_as_another =
      plan.is_hosts_root() || std::ranges::any_of(plan.mounts, [](const Mount& mount) {
        return mount.kind == Mount::Kind::host && mount.writable && mount.shifted_owner;
      });
  constexpr CapabilitySet kMarksFiles = CapabilitySet{1} << CAP_SETFCAP;
  if (writes_as_another && (policy.allow_nesting || (policy.capabilities & kMarksFiles) != 0)) {
    fail(
        "as root, --rw and --mode direct do not go with --allow-nesting or --cap-add SETFCAP: the "
        "command could leave a program with file capabilities on the host");
  }
  // Mapping uid 0 into a nested user namespace requires CAP_SETFCAP.
  if (policy.allow_nesting && plan.inside.uid == 0) plan.capabilities |= kMarksFiles;
  const auto holds_renames = [](const StagedTreePlan& tree) { return tree.layers.holds_renames; };
  plan.filter = {.allow_nesting = policy.allow_nesting,
                 .intercept_renames = std::ranges::any_of(plan.trees, holds_renames) ||
                                      !plan.fork_layers.empty() ||
                                      (plan.image && plan.backend.traits.view == FileView::mounts),
                 .forbid_set_id = writes_as_another,
                 .trace = policy.trace,
                 .intercept_chowns = plan.users.records_owners};
  // A signal can fail an intercepted call with EINTR, so connect() is left alone with the network
  // off. The filter of --trace intercepts it in any case.
  const bool is_online = plan.network.access.mode != policy::NetworkMode::none;
  const bool has_listener = plan.backend.traits.is_vm ||
                            (!facts.listener_is_taken && !plan.backend.traits.emulates_kernel);
  plan.filter.intercept_connects =
      has_listener && !plan.backend.traits.shares_host && (is_online || policy.trace);
  if (!has_listener && is_online) {
    plan.caveats.emplace_back(
        "there is no seccomp listener to spare, so only clients that use the proxy variables reach "
        "literal addresses and wide port ranges");
  }
}

std::string read_only_inside_writable(const Plan& plan) {
  constexpr size_t kMaxNamed = 8;
  std::set<std::string_view, PathOrder> writable;
  std::vector<std::string> paths;
  for (const Mount& mount : plan.mounts) {
    if (mount.writable || mount.private_layer) {
      writable.insert(mount.target);
    } else if (mount.kind == Mount::Kind::host && is_within_any(mount.target, writable)) {
      paths.push_back(mount.target);
    }
  }
  return first_few(std::move(paths), kMaxNamed);
}

void note_watched_masks(Plan& plan) {
  const auto is_watched_file = [](const Mount& mount) {
    return mount.kind == Mount::Kind::mask && mount.is_watched && !mount.is_directory;
  };
  const auto first = std::ranges::find_if(plan.mounts, is_watched_file);
  if (first == plan.mounts.end()) return;
  plan.caveats.push_back(fmt::format(
      "if the host replaces a hidden file such as {} during the run, the new one is readable for "
      "the moment that Cordon takes to react",
      first->target));
}

void note_watchdog(const policy::Policy& policy, Plan& plan) {
  const auto is_watched = [](const std::optional<Limit>& limit) {
    return limit && limit->enforcer == protocol::Enforcer::watchdog;
  };
  if (is_watched(plan.limits.memory) || is_watched(plan.limits.disk)) {
    plan.caveats.push_back(
        fmt::format("the watchdog stops a runaway, but a command that sets out to can hide memory "
                    "and files from it, "
                    "in shared mappings and socket buffers{}",
                    policy.allow_nesting ? " and in mounts of its own" : ""));
  }
  if (is_watched(plan.limits.disk) && plan.backend.traits.view != FileView::mounts) {
    plan.caveats.emplace_back(
        "on this backend, the watchdog may also miss deleted files and unreadable directories");
  }
  if (is_watched(plan.limits.cpus)) {
    plan.caveats.emplace_back(
        "the watchdog misses the processor time of brief processes that nobody waits for");
  }
}

void plan_landlock(const policy::Policy& policy, int abi, Plan& plan) {
  if (plan.backend.traits.emulates_kernel) return;
  plan.landlock_abi = abi;
  plan.landlock_files =
      abi >= kLandlockFilesAbi && (!policy.allow_nesting || plan.backend.traits.is_vm);
  // Landlock then confines the VMM process, so no caveat applies.
  if (plan.backend.traits.is_vm) return;
  if (plan.backend.traits.shares_host && abi < kLandlockScopesAbi)
    plan.caveats.emplace_back(
        "your other processes can be signalled; Landlock prevents that from version 6");
  if (plan.backend.traits.view == FileView::rules) {
    plan.caveats.emplace_back(
        "any path's size, owner, times and changes can be seen, and the names in a hidden "
        "directory");
    plan.caveats.emplace_back("programs that need /tmp, /dev/shm or a new terminal fail");
    return;
  }
  if (!plan.landlock_files) {
    plan.caveats.push_back(fmt::format(
        "files are guarded by mounts alone, without Landlock as a second layer, because {}",
        policy.allow_nesting ? "Landlock would forbid a nested sandbox's mounts"
                             : "this kernel has no Landlock, or only its first version"));
    plan.caveats.emplace_back("a host's FIFO inside a shown directory can be written");
  }
  if (const std::string paths = read_only_inside_writable(plan);
      plan.landlock_files && !paths.empty()) {
    plan.caveats.push_back(
        fmt::format("Landlock cannot take a right back inside a writable directory, so a mount "
                    "alone keeps these "
                    "read-only, and a host's FIFO in them can be written: {}",
                    paths));
  }
  if (!plan.backend.traits.shares_host && (!plan.landlock_files || abi < kLandlockSocketsAbi)) {
    plan.caveats.emplace_back(
        "a host's Unix socket inside a shown directory can be connected to; Landlock's file rules "
        "prevent that from version 9");
  }
}

// An engine cannot be given an overlay. There the image is copied to make it writable, and only if
// the workload was asked to run as root, or the sandbox has changed the image before.
ImagePlan plan_image(const policy::Policy& policy, const Facts& facts, const Plan& plan) {
  const ImageFacts& image = facts.image.value();
  ImagePlan result{.name = image.name,
                   .id = image.id,
                   .store = image.store,
                   .layers = image.layers,
                   .root = image.root,
                   .changes = image_layer_of(facts.storage.directory, image.id),
                   .trust_directories = image.trust.hashed_directories};
  std::ranges::copy(image.trust.java_directories, std::back_inserter(result.trust_directories));
  for (const std::string& bundle : image.trust.bundles)
    result.trust_directories.emplace_back(parent_of(bundle));
  if (plan.backend.traits.view == FileView::mounts) {
    result.storage = result.changes;
  } else if (image.is_changed || policy.step_mounts || policy.sudo || policy.devcontainer ||
             (policy.user && plan.inside.uid == 0)) {
    result.storage = result.changes + kImageCopySuffix;
    result.is_copy = true;
  }
  return result;
}

// The copies belong to the ids of this run, so each mapping has its own.
void plan_owned_copy(const policy::Policy& policy, Plan& plan) {
  if (!plan.image || plan.image->is_copy || !(plan.subordinate_ids || policy.step_mounts)) return;
  const auto [users, groups] = plan.subordinate_ids.value_or(SubordinateIds());
  plan.image->owned_copy = fmt::format("owned-{}-{}-{}-{}-{}-{}", plan.outside.uid, users.first,
                                       users.count, plan.outside.gid, groups.first, groups.count);
}

void plan_execution(const policy::Policy& policy, const Traits& traits, Plan& plan) {
  using namespace std::chrono_literals;
  const bool is_elsewhere = traits.is_vm || traits.is_remote();
  plan.jail = {.has_mounts = traits.view != FileView::rules,
               .has_own_namespaces = !traits.shares_host,
               .marks_masks = traits.is_vm};
  plan.engine = {.idmaps_sources = !traits.has_daemon,
                 .checks_devices = traits.has_daemon,
                 .has_opaque_guest = traits.emulates_kernel,
                 .configures_kernel = !traits.emulates_kernel};
  plan.supervision = {.enters_namespaces = traits.view == FileView::mounts,
                      .measures_tmpfs = !traits.is_vm,
                      .sees_mounts = !traits.emulates_kernel,
                      // A nested sandbox has copies of the mounts, which are out of reach.
                      .can_restore_masks = !policy.allow_nesting || traits.is_vm,
                      .stops_by_message = is_elsewhere,
                      .defers_removal = traits.has_daemon || traits.is_remote(),
                      // An emulated VM takes a second just to start git.
                      .internal_command_timeout = is_elsewhere ? 15s : 1s};
}

// A container on a shared cluster or daemon always has limits, and never runs as root.
void plan_remote_containers(Plan& plan) {
  constexpr uint64_t kDefaultMemory = uint64_t{4} << 30;
  constexpr uint64_t kDefaultMilliCpus = 2000;
  for (policy::Variable& variable : plan.environment) {
    if ((variable.name == "USER" || variable.name == "LOGNAME") && variable.value == "root")
      variable.value = "user";
  }
  LimitPlan& limits = plan.limits;
  if (!limits.memory) limits.memory = {kDefaultMemory, protocol::Enforcer::engine};
  plan.remote.value().has_default_cpus = !limits.cpus;
  if (!limits.cpus) limits.cpus = {kDefaultMilliCpus, protocol::Enforcer::engine};
  plan.tmpfs_bytes = 2 * std::max(limits.memory->value, limits.disk.value_or(Limit()).value);
}

void announce_backend(Plan& plan) {
  if (plan.backend.traits.has_daemon && plan.caller_is_root)
    plan.caveats.emplace_back(
        "outside the staged workspace, root's command can read only what anyone can");
  if (!plan.backend.warning.empty()) plan.notices.emplace_back(plan.backend.warning);
  if (const std::string moved = plan.inside_path(plan.workspace); moved != plan.workspace)
    plan.notices.push_back("the command works in a copy of the workspace at another path: " +
                           moved);
}

}  // namespace

Plan make_plan(const policy::Policy& policy, const Facts& facts, const BackendSpec& backend) {
  check_options_fit(policy, facts, backend);
  const Traits& traits = backend.traits;
  const Caller& caller = facts.place.caller;
  const WorkloadUser workload_user = choose_identity(policy, facts, traits.view != FileView::rules);
  Plan plan{.name = facts.storage.name,
            .backend = backend,
            .guarantees = backend.guarantees,
            .backend_options = policy.backend_options,
            .is_ephemeral = facts.is_ephemeral,
            .is_detached = facts.is_detached,
            .caller_is_root = caller.is_root,
            .inside = workload_user.ids,
            // Without idmapped mounts, no other id could reach the state directory.
            .outside = traits.view == FileView::rules ? caller.ids : caller.workload,
            .capabilities = policy.capabilities,
            .state_directory = facts.place.state_directory.path,
            .cache_directory = facts.place.cache_directory,
            .scratch = join(facts.storage.directory, "run"),
            .workspace = facts.place.workspace.path,
            .mode = policy.mode,
            .tmpfs_bytes = facts.memory_bytes / 4,
            .workdir = choose_workdir(policy, facts.place),
            .has_fixed_workdir = policy.workdir.has_value(),
            .limits = plan_limits(policy.limits, facts, traits)};
  plan.notices = policy.notices;
  plan_execution(policy, traits, plan);
  plan_vm_root(policy, facts, plan);
  plan_staging(policy, facts, plan);
  if (std::ranges::count(traits.strategies, plan.strategy) == 0)
    throw Unsupported(
        fmt::format("cannot give a workspace in the mode {}", policy::name_of(policy.mode)));
  // Size each tmpfs so that writes hit --memory or --disk before they get ENOSPC.
  for (const auto& limit : {policy.limits.memory, policy.limits.disk}) {
    plan.tmpfs_bytes =
        std::max(plan.tmpfs_bytes, std::min(limit.value_or(0) * 2, facts.memory_bytes / 2));
  }
  // Killing a process frees no file, so there a full tmpfs must leave room for processes.
  if (policy.limits.memory && outlives_memory_limit(plan))
    plan.tmpfs_bytes = std::min(plan.tmpfs_bytes, policy.limits.memory.value() / 4 * 3);
  // The watchdog cannot measure a tmpfs in another kernel, so its size enforces --disk.
  if (traits.has_other_kernel()) plan.tmpfs_bytes = policy.limits.disk.value_or(plan.tmpfs_bytes);
  if (facts.image) plan.image = plan_image(policy, facts, plan);
  plan_users(policy, facts, workload_user, plan);
  plan_owned_copy(policy, plan);
  plan_network(policy, facts, plan);
  plan_view(policy, facts, workload_user, plan);
  check_view_fits(plan);
  plan_image_workdir(policy, facts, plan);
  announce_backend(plan);
  plan_environment(policy, facts, workload_user, plan);
  plan_agent_variables(policy, facts, plan);
  plan_fork_layers(facts, plan);
  plan_filter(policy, facts, plan);
  // The remote agent plans Landlock and the watchdog itself, and reports its caveats at the start.
  if (traits.is_remote()) {
    const auto is_about_network = [](std::string_view option) {
      return option == "network" || option == "allow" || option == "deny";
    };
    if (policy.home)
      plan.notices.push_back(fmt::format("the shared home {} is sent there too", plan.shared_home));
    // Another machine is known to have another kernel only if the start checks that.
    plan.guarantees.own_kernel = policy.risk == policy::Risk::high;
    plan.remote = {
        .kind = traits.remote_kind,
        .image = policy.image ? policy.image->text() : "",
        .needs_other_kernel = policy.risk == policy::Risk::high,
        .needs_closed_network = policy.risk >= policy::Risk::medium ||
                                std::ranges::any_of(policy.ceiling.options, is_about_network)};
    if (traits.remote_kind == protocol::RemoteKind::containers) plan_remote_containers(plan);
    return plan;
  }
  plan_landlock(policy, facts.landlock_abi, plan);
  note_watchdog(policy, plan);
  note_watched_masks(plan);
  return plan;
}

Plan finalize_plan(Plan plan, const policy::Policy& policy, const Facts& facts) {
  if (facts.confirmed) {
    Plan confirmed = make_plan(policy, facts, plan.backend);
    plan.limits = std::move(confirmed.limits);
    plan.caveats = std::move(confirmed.caveats);
  }
  if (const std::optional<remote_message::Running>& report = facts.remote_report) {
    if (plan.limits.memory) plan.limits.memory->enforcer = report->memory;
    if (plan.limits.cpus) plan.limits.cpus->enforcer = report->cpus;
    if (plan.limits.pids) plan.limits.pids->enforcer = report->pids;
    plan.filter.intercept_connects = report->intercepts_connects;
    plan.caveats.insert(plan.caveats.end(), report->caveats.begin(), report->caveats.end());
  }
  return plan;
}

std::string VmPlan::text() const {
  return fmt::format("{}, {}; accelerator {}: {}", policy::format_size(memory),
                     count_of(processors, "processor"), accelerator, reason);
}

const StagedTreePlan& Plan::tree_at(const std::string& path) const {
  const auto tree = std::ranges::find(trees, path, &StagedTreePlan::path);
  if (tree == trees.end()) fail("the plan stages nothing at {}", path);
  return *tree;
}

bool Plan::hides(std::string_view tree, std::string_view path) const {
  const auto found = std::ranges::find(trees, tree, &StagedTreePlan::path);
  const auto covers_it = [&](const std::string& hidden) { return is_within(path, hidden); };
  return found == trees.end() || std::ranges::any_of(found->hidden, covers_it);
}

const Mount* Plan::mount_containing(std::string_view path) const {
  const Mount* enclosing = nullptr;
  for (const Mount& mount : mounts) {
    if (mount.kind == Mount::Kind::link || mount.kind == Mount::Kind::pin ||
        !is_within(path, mount.target))
      continue;
    if (enclosing == nullptr || mount.target.size() >= enclosing->target.size()) enclosing = &mount;
  }
  return enclosing;
}

std::string Plan::inside_path(const std::string& path) const {
  using Kind = Mount::Kind;
  const Mount* enclosing = jail.has_mounts ? nullptr : mount_containing(path);
  if (enclosing == nullptr) return path;
  if (enclosing->kind == Kind::seed)
    return join(inside_path(std::string(parent_of(path))), base_name(path));
  if (enclosing->kind == Kind::storage || enclosing->kind == Kind::host)
    return join(enclosing->source, relative_to(path, enclosing->target));
  return enclosing->kind == Kind::memory || is_within(path, kOwnDirectory) ? scratch + path : path;
}

std::optional<uint64_t> LimitPlan::setting_for(std::string_view controller) const {
  if (controller == "pids") return all_processes + engine_processes;
  if (controller == "cpu")
    return cpus ? std::optional(cpus->value * kCpuPeriod / 1000) : std::nullopt;
  return memory ? std::optional(memory->value + engine_memory) : std::nullopt;
}

std::string_view name_of(Strategy strategy) {
  return std::array{"overlay", "copy", "bind"}.at(static_cast<size_t>(strategy));
}

std::string_view name_of(protocol::Enforcer enforcer) {
  return std::array{"cgroup-v2", "cgroup-v1", "rlimit", "watchdog", "timer", "engine", "guest"}.at(
      static_cast<size_t>(enforcer));
}

std::string_view name_of(Mount::Kind kind) {
  return std::array{"host",       "device", "socket",    "storage",   "overlay", "image",
                    "image-part", "memory", "processes", "terminals", "folder",  "link",
                    "file",       "seed",   "mask",      "pin",       "freeze"}
      .at(static_cast<size_t>(kind));
}

std::vector<NamedLimit> list_limits(const LimitPlan& limits) {
  std::vector<NamedLimit> list;
  const auto add = [&](const char* name, const std::optional<Limit>& limit, const auto& format) {
    if (limit) list.push_back({name, *limit, format(limit->value)});
  };
  add("memory", limits.memory, policy::format_size);
  add("cpus", limits.cpus, policy::format_cpus);
  add("pids", limits.pids, [](uint64_t count) { return std::to_string(count); });
  add("disk", limits.disk, policy::format_size);
  add("timeout", limits.timeout,
      [](uint64_t time) { return policy::format_duration(std::chrono::milliseconds(time)); });
  return list;
}

}  // namespace cordon::plan
