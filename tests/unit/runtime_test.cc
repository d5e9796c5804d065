// Launching, with a made-up host and a backend that only says what it refuses.
#include <deque>

#include "backend/registry.h"
#include "planning.h"
#include "runtime/backend_choice.h"
#include "runtime/launch.h"

namespace cordon::runtime {
namespace {

using plan::Strategy;

class Launching : public plan::Planning {
 protected:
  // Each start throws the next of `refusals`, and the one after the last succeeds.
  LaunchedSandbox launch(std::deque<Refusal> refusals) {
    facts.storage.layers = {{.shared = {"node_modules"}}};
    steps.plan = [this](const plan::Facts& now) { return plan::make_plan(policy, now, backend); };
    steps.start = [&](const plan::Plan& plan, const confine::JoinCgroups& /*join*/) {
      tried.push_back(plan.strategy);
      if (refusals.empty()) return confine::StartedGuest();
      const Refusal next = refusals.front();
      refusals.pop_front();
      throw Refusal(next);
    };
    return launch_sandbox(policy, facts, plan(), steps);
  }

  Strings notices;
  std::vector<Strategy> tried;
  LaunchSteps steps{.notify = [this](const std::string& notice) { notices.push_back(notice); }};
};

TEST_F(Launching, TheFirstPlanIsFinalIfNothingIsRefused) {
  EXPECT_EQ(launch({}).plan->strategy, Strategy::overlay);
  EXPECT_EQ(tried, std::vector{Strategy::overlay});
}

TEST_F(Launching, ARefusedOverlayBecomesACopy) {
  EXPECT_EQ(launch({OverlayRefused("no overlay")}).plan->strategy, Strategy::copy);
  EXPECT_EQ(tried, (std::vector{Strategy::overlay, Strategy::copy}));
}

TEST_F(Launching, AFacilityThatIsRefusedTwiceIsAnError) {
  for (const Facility facility :
       {Facility::staging_overlay, Facility::read_only_overlay, Facility::seccomp_listener}) {
    const plan::Facts before = facts;
    EXPECT_FAILS(launch({{facility, Error("first")}, {facility, Error("second")}}), "second");
    facts = before;
  }
}

TEST_F(Launching, AFallbackFromACgroupIsReported) {
  facts.cgroups.v1_directories["pids"] = "/made/up";
  launch({Refusal(Facility::cgroup, Error("read-only"), "pids")});
  ASSERT_EQ(notices.size(), 1);
  EXPECT_TRUE(contains(notices[0], "another mechanism enforces the limit: read-only"));
  EXPECT_TRUE(facts.cgroups.v1_directories.empty());
}

TEST_F(Launching, TheLoopIsBounded) {
  steps.prepare = [](const plan::Plan& /*plan*/, plan::Facts& /*facts*/) { return true; };
  EXPECT_FAILS(launch({}), "did not start in");
  EXPECT_TRUE(tried.empty());
}

using Choosing = plan::Planning;

TEST_F(Choosing, OnlyANamedBackendIsRemote) {
  for (const policy::Risk risk : {policy::Risk::low, policy::Risk::medium, policy::Risk::high}) {
    policy.risk = risk;
    EXPECT_FALSE(BackendChoice(policy, facts.place).is_remote());
  }
  policy.backend = "ssh";
  EXPECT_TRUE(BackendChoice(policy, facts.place).is_remote());
}

TEST_F(Choosing, ANamedBackendThatWasRefusedHasNoFallback) {
  policy.backend = "namespace";
  facts.refused_backends.emplace_back("namespace", "not today");
  EXPECT_FAILS(BackendChoice(policy, facts.place).plan(facts),
               "the namespace backend cannot run here: not today");
}

TEST_F(Choosing, AWeakerBackendNeverStandsInForARefusedOne) {
  for (const backend::Backend* each : backend::all_backends()) {
    if (each->spec().risk() >= policy::Risk::medium)
      facts.refused_backends.emplace_back(each->spec().name, "not today");
  }
  EXPECT_FAILS(BackendChoice(policy, facts.place).plan(facts), "--risk low");
}

TEST_F(Choosing, AnUnknownBackendIsNamed) {
  policy.backend = "namespcae";
  EXPECT_FAILS(BackendChoice(policy, facts.place).is_remote(), "namespcae");
}

}  // namespace
}  // namespace cordon::runtime
