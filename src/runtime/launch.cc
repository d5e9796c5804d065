#include "runtime/launch.h"

#include "plan/refusals.h"
#include "sys/debug_log.h"

namespace cordon::runtime {
namespace {

// Each refusal rules out one backend or facility for good, and there are fewer of those than this.
constexpr int kMaxAttempts = 24;

}  // namespace

LaunchedSandbox launch_sandbox(const policy::Policy& policy, plan::Facts& facts, plan::Plan first,
                               const LaunchSteps& steps) {
  const auto plan = std::make_shared<plan::Plan>(std::move(first));
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    if (attempt > 0) *plan = steps.plan(facts);
    LaunchedSandbox launched{plan};
    try {
      if (steps.prepare && steps.prepare(*plan, facts)) continue;
      launched.cgroups = std::make_unique<limits::Cgroups>(plan->limits, policy.allow_nesting);
      launched.guest = steps.start(*plan, [&] { launched.cgroups->enter(); });
    } catch (const Refusal& refusal) {
      debug("the start was refused: {}", refusal.what());
      const std::optional<std::string> notice = plan::record_refusal(refusal, *plan, facts);
      if (notice && steps.notify) steps.notify(*notice);
      continue;
    }
    facts.confirmed = launched.guest.confirmed;
    facts.remote_report = launched.guest.remote_report;
    if (facts.confirmed || facts.remote_report) *plan = plan::finalize_plan(*plan, policy, facts);
    if (facts.confirmed && facts.confirmed->contains("memory"))
      launched.cgroups->watch_oom_events(facts.confirmed->at("memory"));
    debug("the guest has started");
    return launched;
  }
  fail("the sandbox did not start in {} attempts; --debug shows why each one failed", kMaxAttempts);
}

}  // namespace cordon::runtime
