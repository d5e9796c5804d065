#include "plan/plan.h"

#include <linux/capability.h>

#include <algorithm>
#include <array>
#include <set>

#include "plan/environment.h"
#include "plan/facts.h"
#include "plan/view.h"
#include "policy/units.h"
#include "sys/error.h"
#include "sys/landlock.h"
#include "sys/text.h"

namespace cordon {
namespace {

Strategy choose_strategy(const Policy& policy, const Facts& facts, Plan& plan) {
  const std::optional<Strategy> carried = facts.storage.carried;
  if (policy.mode == WorkspaceMode::direct || policy.mode == WorkspaceMode::readonly) {
    return Strategy::bind;
  }
  if (policy.mode == WorkspaceMode::copy && carried == Strategy::overlay) {
    fail(
        "the sandbox {} holds changes on an overlay, so it cannot switch to --mode copy; apply or "
        "discard them first, or pass --new",
        facts.storage.name);
  }
  if (carried) return *carried;
  if (policy.mode == WorkspaceMode::copy) return Strategy::copy;
  if (facts.overlay_obstacle) {
    plan.notices.push_back(
        fmt::format("staging in a copy of the workspace, as an overlay cannot serve: {}",
                    *facts.overlay_obstacle));
    return Strategy::copy;
  }
  return std::ranges::count(plan.guarantees.strategies, Strategy::overlay) > 0 ? Strategy::overlay
                                                                               : Strategy::copy;
}

std::string choose_workdir(const Policy& policy, const Place& place) {
  const std::string& start = is_within(place.current_folder, place.workspace.path)
                                 ? place.current_folder
                                 : place.workspace.path;
  return normalize(absolute_path(policy.workdir.value_or("."), start, place.caller.home.path));
}

LimitPlan plan_limits(const Limits& asked, const Facts& facts) {
  const CgroupFacts& cgroups = facts.cgroups;
  const auto limit = [&](std::optional<uint64_t> value, const char* controller,
                         Enforcer otherwise) -> std::optional<Limit> {
    if (!value) return std::nullopt;
    if (cgroups.v2_controllers.contains(controller)) return Limit{*value, Enforcer::cgroup_v2};
    if (cgroups.v1_folders.contains(controller)) return Limit{*value, Enforcer::cgroup_v1};
    return Limit{*value, otherwise};
  };
  LimitPlan plan{.memory = limit(asked.memory, "memory", Enforcer::watchdog),
                 .cpus = limit(asked.cpus, "cpu", Enforcer::watchdog),
                 .pids = limit(asked.pids, "pids", Enforcer::rlimit),
                 .cgroups = cgroups};
  if (!plan.pids) plan.pids = {kDefaultProcesses, Enforcer::rlimit};
  // The guest, and the leader of a terminal's session.
  plan.all_processes = plan.pids->value + (facts.has_terminal ? 2 : 1);
  if (asked.disk) plan.disk = {*asked.disk, Enforcer::watchdog};
  if (asked.timeout)
    plan.timeout = {static_cast<uint64_t>(asked.timeout->count()), Enforcer::timer};
  return plan;
}

void plan_filter(const Policy& policy, const Facts& facts, Plan& plan) {
  // What the workload writes through a shifted mount belongs to someone else on disk, often root.
  const bool writes_as_another = std::ranges::any_of(plan.mounts, [](const Mount& mount) {
    return mount.kind == Mount::Kind::host && mount.writable && mount.shifted_owner;
  });
  constexpr CapabilitySet kMarksFiles = CapabilitySet{1} << CAP_SETFCAP;
  if (writes_as_another && (policy.allow_nesting || (policy.capabilities & kMarksFiles) != 0)) {
    fail(
        "as root, --rw and --mode direct do not go with --allow-nesting or --cap-add SETFCAP: the "
        "command could leave a program with file capabilities on the host");
  }
  // Only with this may user 0 give a nested namespace its own id.
  if (policy.allow_nesting && plan.inside.uid == 0) plan.capabilities |= kMarksFiles;
  plan.filter = {.allow_nesting = policy.allow_nesting,
                 .hold_renames = plan.strategy == Strategy::overlay,
                 .forbid_set_id = writes_as_another,
                 .trace = policy.trace};
  // With the network off, a held connect only explains a denial. A nested sandbox needs the one
  // listener more.
  const bool is_online = plan.network.access.mode != NetworkMode::none;
  plan.filter.hold_connects =
      !facts.listener_is_taken && (is_online || !policy.allow_nesting || policy.trace);
  if (facts.listener_is_taken && is_online) {
    plan.caveats.emplace_back(
        "an outer sandbox holds the one seccomp listener, so only clients that use the proxy "
        "variables reach literal addresses and wide port ranges");
  }
}

std::string read_only_inside_writable(const Plan& plan) {
  constexpr size_t kMostNamed = 8;
  std::set<std::string_view, PathOrder> writable;
  std::vector<std::string> paths;
  for (const Mount& mount : plan.mounts) {
    if (mount.writable) {
      writable.insert(mount.target);
    } else if (mount.kind == Mount::Kind::host && is_within_any(mount.target, writable)) {
      paths.push_back(mount.target);
    }
  }
  if (paths.size() > kMostNamed) {
    paths[kMostNamed] = fmt::format("and {} more", paths.size() - kMostNamed);
    paths.resize(kMostNamed + 1);
  }
  return join_words(paths, ", ");
}

void note_watchdog(const Policy& policy, Plan& plan) {
  const auto is_watched = [](const std::optional<Limit>& limit) {
    return limit && limit->enforcer == Enforcer::watchdog;
  };
  if (is_watched(plan.limits.memory) || is_watched(plan.limits.disk)) {
    plan.caveats.push_back(
        fmt::format("the watchdog stops a runaway, but a command that sets out to can hide memory "
                    "and files from it, "
                    "in shared mappings and socket buffers{}",
                    policy.allow_nesting ? " and in mounts of its own" : ""));
  }
  if (is_watched(plan.limits.cpus)) {
    plan.caveats.emplace_back(
        "the watchdog misses the processor time of brief processes that nobody waits for");
  }
}

void plan_landlock(const Policy& policy, int abi, Plan& plan) {
  plan.landlock_abi = abi;
  plan.landlock_files = abi >= kLandlockFilesAbi && !policy.allow_nesting;
  if (!plan.landlock_files) {
    plan.caveats.push_back(fmt::format(
        "files are guarded by mounts alone, without Landlock as a second layer, because {}",
        policy.allow_nesting ? "Landlock would forbid a nested sandbox's mounts"
                             : "this kernel has no Landlock, or only its first version"));
    plan.caveats.emplace_back("a host's FIFO inside a shown folder can be written");
  }
  if (const std::string paths = read_only_inside_writable(plan);
      plan.landlock_files && !paths.empty()) {
    plan.caveats.push_back(fmt::format(
        "Landlock cannot take a right back inside a writable folder, so a mount alone keeps these "
        "read-only, and a host's FIFO in them can be written: {}",
        paths));
  }
  if (!plan.landlock_files || abi < kLandlockSocketsAbi) {
    plan.caveats.emplace_back(
        "a host's Unix socket inside a shown folder can be connected to; Landlock's file rules "
        "prevent that from version 9");
  }
}

}  // namespace

Plan make_plan(const Policy& policy, const Facts& facts, const Guarantees& guarantees) {
  const Caller& caller = facts.place.caller;
  Plan plan{.name = facts.storage.name,
            .guarantees = guarantees,
            .is_detached = facts.is_detached,
            .caller_is_root = caller.is_root,
            .inside = caller.ids,
            .outside = caller.workload,
            .capabilities = policy.capabilities,
            .workspace = facts.place.workspace.path,
            .mode = policy.mode,
            .memory_folder_bytes = facts.memory_bytes / 4,
            .workdir = choose_workdir(policy, facts.place),
            .has_fixed_workdir = policy.workdir.has_value(),
            .limits = plan_limits(policy.limits, facts)};
  if (policy.risk == Risk::high && !guarantees.kernel) {
    fail(
        "--risk high needs a virtual machine or another machine, and the {} backend shares this "
        "one's kernel",
        guarantees.backend);
  }
  plan.notices = policy.notices;
  plan.strategy = choose_strategy(policy, facts, plan);
  if (std::ranges::count(guarantees.strategies, plan.strategy) == 0) {
    fail("the {} backend cannot give a workspace in the mode {}", guarantees.backend,
         name_of(policy.mode));
  }
  // Writing must reach the limit, and not a full folder before it.
  for (const auto& limit : {policy.limits.memory, policy.limits.disk}) {
    plan.memory_folder_bytes =
        std::max(plan.memory_folder_bytes, std::min(limit.value_or(0) * 2, facts.memory_bytes / 2));
  }
  plan_network(policy, facts, plan);
  plan_view(policy, facts, plan);
  plan_environment(policy, facts, plan);
  plan_filter(policy, facts, plan);
  plan_landlock(policy, facts.landlock_abi, plan);
  note_watchdog(policy, plan);
  return plan;
}

const StagedTreePlan& Plan::tree_at(const std::string& path) const {
  const auto tree = std::ranges::find(trees, path, &StagedTreePlan::path);
  if (tree == trees.end()) fail("the plan stages nothing at {}", path);
  return *tree;
}

std::string_view name_of(Strategy strategy) {
  return std::array{"overlay", "copy", "bind"}.at(static_cast<size_t>(strategy));
}

std::string_view name_of(Enforcer enforcer) {
  return std::array{"cgroup-v2", "cgroup-v1", "rlimit", "watchdog", "timer"}.at(
      static_cast<size_t>(enforcer));
}

std::string_view name_of(Mount::Kind kind) {
  return std::array{"host",   "device",    "socket",    "storage", "overlay",
                    "memory", "processes", "terminals", "folder",  "link",
                    "file",   "seed",      "mask",      "pin",     "freeze"}
      .at(static_cast<size_t>(kind));
}

std::vector<NamedLimit> list_limits(const LimitPlan& limits) {
  std::vector<NamedLimit> list;
  const auto add = [&](const char* name, const std::optional<Limit>& limit, const auto& format) {
    if (limit) list.push_back({name, *limit, format(limit->value)});
  };
  add("memory", limits.memory, format_size);
  add("cpus", limits.cpus, format_cpus);
  add("pids", limits.pids, [](uint64_t count) { return std::to_string(count); });
  add("disk", limits.disk, format_size);
  add("timeout", limits.timeout,
      [](uint64_t time) { return format_duration(std::chrono::milliseconds(time)); });
  return list;
}

}  // namespace cordon
