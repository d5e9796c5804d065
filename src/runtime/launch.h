// The second step of a run: from a first plan to a started guest and the plan that it really
// follows. The remote agent takes the same step on its own machine.
#pragma once

#include <functional>
#include <memory>

#include "confine/started_guest.h"
#include "limits/cgroups.h"
#include "plan/host/facts.h"

namespace cordon::runtime {

struct LaunchSteps {
  // Plans again, after the facts have changed.
  std::function<plan::Plan(const plan::Facts& facts)> plan;
  // Starts the guest. Throws a Refusal if another plan may work.
  std::function<confine::StartedGuest(const plan::Plan& plan,
                                      const confine::JoinCgroups& join_cgroups)>
      start;
  // Optional. Does slow work that a plan needs first, and then returns true: the plan is made
  // again.
  std::function<bool(const plan::Plan& plan, plan::Facts& facts)> prepare;
  // Optional. Tells the user of a fallback.
  std::function<void(const std::string& notice)> notify;
};

struct LaunchedSandbox {
  std::shared_ptr<const plan::Plan> plan;  // the other two refer to it
  std::unique_ptr<limits::Cgroups> cgroups;
  confine::StartedGuest guest;
};

// Tries `first`. Each facility that the host refuses is added to `facts`, and the next plan does
// without it. No command has run when this returns, so none can run twice.
LaunchedSandbox launch_sandbox(const policy::Policy& policy, plan::Facts& facts, plan::Plan first,
                               const LaunchSteps& steps);

}  // namespace cordon::runtime
