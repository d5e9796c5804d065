#include "plan/refusals.h"

#include <utility>

namespace cordon::plan {
namespace {

bool rule_out_overlay(const Refusal& refusal, Facts& facts) {
  return !std::exchange(facts.overlay_obstacle, refusal.what());
}

bool rule_out_cgroup(const std::string& v1_controller, CgroupFacts& cgroups) {
  return v1_controller.empty() ? !std::exchange(cgroups.v2_controllers, {}).empty()
                               : cgroups.v1_directories.erase(v1_controller) > 0;
}

}  // namespace

std::optional<std::string> record_refusal(const Refusal& refusal, const Plan& plan, Facts& facts) {
  const auto require = [&](bool has_fallback) {
    if (!has_fallback) throw Error(refusal);
  };
  switch (refusal.facility()) {
    case Facility::backend:
      facts.refused_backends.emplace_back(plan.backend.name, refusal.what());
      break;
    case Facility::vm_snapshot: require(facts.vm_preparations == 0); return refusal.what();
    case Facility::seccomp_listener:
      require(!std::exchange(facts.listener_is_taken, true));
      if (plan.filter.intercept_renames) rule_out_overlay(refusal, facts);
      break;
    case Facility::staging_overlay:
      require(rule_out_overlay(refusal, facts));
      return fmt::format("copying the whole workspace, as an overlay cannot serve: {}",
                         refusal.what());
    case Facility::read_only_overlay: require(std::exchange(facts.can_layer, false)); break;
    case Facility::private_layer:
      require(!std::exchange(facts.toolchains.overlay_obstacle, refusal.what()));
      break;
    case Facility::subordinate_ids:
      require(std::exchange(facts.subordinate_ids, std::nullopt).has_value());
      return fmt::format("root has one id, as your subordinate ones cannot be used: {}",
                         refusal.what());
    case Facility::cgroup:
      require(rule_out_cgroup(refusal.v1_controller(), facts.cgroups));
      return fmt::format("a cgroup cannot be used, so another mechanism enforces the limit: {}",
                         refusal.what());
  }
  return std::nullopt;
}

}  // namespace cordon::plan
