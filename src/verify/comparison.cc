#include "verify/comparison.h"

#include <algorithm>

#include "ops/doctor.h"
#include "plan/layers/ceiling.h"
#include "policy/settings.h"
#include "verify/decoys.h"
#include "verify/probe_run.h"
#include "verify/state_override.h"

namespace cordon::verify {
namespace {

std::optional<std::string> why_unusable(const policy::Policy& policy) {
  try {
    const plan::Place place = plan::find_place(policy.workspace);
    if (!plan::Ceiling(policy.ceiling, place)
             .admits(policy::assignment_of("backend", policy.backend.value())))
      return "the administrator's ceiling forbids it";
    backend_for(policy);
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

std::vector<ops::BackendFinding> backends_here(const policy::Policy& policy) {
  const Decoys decoys;
  const StateOverride state(decoys.state);
  return ops::examine_backends(policy);
}

}  // namespace

bool Comparison::has_failure() const {
  return std::ranges::any_of(left_out, &LeftOut::is_broken) ||
         std::ranges::any_of(tried, [](const Tried& each) {
           return each.result.count(CheckResult::Kind::failed) > 0;
         });
}

Comparison compare_backends(const policy::Policy& policy, const std::vector<std::string>& groups,
                            const workspace::Notify& notify) {
  check_groups(groups);
  Comparison comparison;
  for (const ops::BackendFinding& backend : backends_here(policy)) {
    if (backend.is_remote) continue;
    policy::Policy fixed = policy;
    fixed.backend = backend.name;
    if (const auto reason = backend.obstacle ? backend.obstacle : why_unusable(fixed)) {
      comparison.left_out.push_back({backend.name, *reason});
      continue;
    }
    notify("checking " + backend.name);
    try {
      comparison.tried.push_back({verify_policy(fixed, groups, notify), measure_policy(fixed)});
    } catch (const Interrupted&) {
      throw;
    } catch (const Error& error) {
      comparison.left_out.push_back({backend.name, error.what(), true});
    }
  }
  if (comparison.tried.empty()) {
    const Comparison::LeftOut& default_backend = *std::ranges::find(
        comparison.left_out, policy::kDefaultBackend, &Comparison::LeftOut::backend);
    fail("no backend could be checked; of {}: {}", default_backend.backend, default_backend.reason);
  }
  return comparison;
}

}  // namespace cordon::verify
