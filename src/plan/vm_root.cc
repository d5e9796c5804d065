#include "plan/vm_root.h"

#include <algorithm>

#include "plan/layers/ceiling.h"
#include "policy/settings.h"
#include "policy/units.h"
#include "protocol/container_engine.h"

namespace cordon::plan {
namespace {

constexpr uint64_t kSmallestMachine = 256 << 20;
constexpr uint64_t kMachineStep = 64 << 20;  // each size needs a snapshot of its own
constexpr uint64_t kOneProcessor = 1000;

// The key of the administrator's ceiling that real root would be a way around, if there is one.
std::optional<std::string_view> key_against_root(const policy::PolicyFile& ceiling) {
  if (std::ranges::count(ceiling.options, "cap-add") > 0) return "cap-add";
  for (const policy::Assignment& each : ceiling.assignments) {
    const std::string_view key = each.option();
    if (key == "pids" || (key == "trace" && each.value == "true") ||
        ((key == "allow-nesting" || key == "engine") && each.value == "false"))
      return key;
  }
  return std::nullopt;
}

bool gets_root(const policy::Policy& policy, Plan& plan) {
  if (policy.engine) return true;  // the ceiling has admitted it
  if (policy.user != "root") return false;
  const std::optional<std::string_view> key = key_against_root(policy.ceiling);
  if (key) {
    plan.notices.push_back(
        fmt::format("root has no privileges in this machine, as {} sets {}", kCeilingFile, *key));
  }
  return !key;
}

void refuse_guards_inside(const policy::Policy& policy) {
  const auto refuse = [&](const std::string& what, const char* remedy) {
    throw Unsupported(
        fmt::format("cannot {} with {}, as the machine's root could undo that; {}{}", what,
                    policy.engine ? "--engine" : "--user root", remedy,
                    policy.engine ? "" : ", or give --user 0 for a root without privileges"));
  };
  const policy::Limits& limits = policy.limits;
  if (policy.trace) refuse("--trace", "leave it out");
  if (limits.pids) refuse("enforce --pids", "limit the machine with --memory instead");
  if (limits.cpus.value_or(kOneProcessor) < kOneProcessor)
    refuse("enforce --cpus below 1", "give a whole processor");
  if (limits.memory.value_or(kSmallestMachine) < kSmallestMachine)
    refuse("enforce --memory below " + policy::format_size(kSmallestMachine), "give more");
}

// The machine's size is then the limit.
void round_down(std::optional<Limit>& limit, uint64_t step, const char* option,
                std::string (*format)(uint64_t), Plan& plan) {
  if (!limit || limit->value % step == 0) return;
  limit->value -= limit->value % step;
  plan.notices.push_back(
      fmt::format("{} is rounded down to {}, as only the machine's size binds its root", option,
                  format(limit->value)));
}

}  // namespace

void plan_vm_root(const policy::Policy& policy, const Facts& facts, Plan& plan) {
  if (!plan.backend.traits.is_vm || !gets_root(policy, plan)) return;
  refuse_guards_inside(policy);
  plan.has_vm_root = true;
  plan.has_container_engine = policy.engine;
  if (policy.engine)
    plan.disk = {join(facts.storage.directory, kScratchDiskName), protocol::kEngineData};
  round_down(plan.limits.memory, kMachineStep, "--memory", policy::format_size, plan);
  round_down(plan.limits.cpus, kOneProcessor, "--cpus", policy::format_cpus, plan);
  plan.limits.pids.value().enforcer = protocol::Enforcer::guest;
  plan.caveats.push_back(fmt::format(
      "with {}, the command can control the machine: it can lift the default limit on processes, "
      "and falsify its exit status and the list of denials",
      policy.engine ? "--engine" : "--user root"));
}

void add_vm_root_view(const Facts& facts, MountTree& tree) {
  using Kind = Mount::Kind;
  const Plan& plan = tree.plan();
  if (!plan.has_vm_root) return;
  // An image's own /run is writable, and may have directories that its programs need.
  if (plan.has_container_engine || !plan.image)
    tree.add({Kind::memory, "/run", "", "for the machine's root, and gone after the run", true});
  if (!plan.image) tree.add({Kind::link, "/var/run", "/run", "a usual link"});
  if (!plan.has_container_engine) return;
  tree.add({Kind::directory, protocol::kEngineData, "", "the engine's disk"});
  const ContainerEngineFacts& engine = facts.container_engine;
  if (engine.settings.is_directory())
    tree.add({Kind::memory, engine.settings.path, "", "covers the host engine's settings", true});
  if (engine.plugins.is_directory()) tree.add_host(Kind::host, engine.plugins, kToolchainMount);
}

}  // namespace cordon::plan
