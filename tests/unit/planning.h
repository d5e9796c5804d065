// A made-up host to plan for.
#pragma once

#include <algorithm>

#include "plan/host/facts.h"
#include "plan/plan.h"
#include "support.h"
#include "sys/landlock.h"

namespace cordon::plan {

inline ResolvedPath existing(const std::string& path, mode_t type = S_IFDIR) {
  ResolvedPath resolved{.path = path};
  resolved.status.st_mode = type;
  return resolved;
}

// None of these paths needs to exist: planning must not look.
class Planning : public testing::Test {
 protected:
  void SetUp() override {
    facts.place = {.caller = {.ids = {1000, 1000},
                              .workload = {1000, 1000},
                              .name = "ada",
                              .home_as_named = "/home/ada",
                              .home = existing("/home/ada")},
                   .current_directory = "/home/ada/app/src",
                   .workspace = existing("/home/ada/app"),
                   .state_directory = existing("/srv/state"),
                   .cache_directory = "/srv/state/cache"};
    facts.storage = {"app-1", "/srv/state/app-1"};
    facts.guest_program = "/usr/libexec/cordon/cordon-guest";
    facts.system_directories = {existing("/usr"), existing("/etc")};
    facts.hosts_file = existing("/etc/hosts", S_IFREG);
    facts.landlock_abi = kLandlockSocketsAbi;
  }

  [[nodiscard]] Plan plan() const { return make_plan(policy, facts, backend); }

  [[nodiscard]] bool plans(const std::string& target) const {
    return std::ranges::count(plan().mounts, target, &Mount::target) > 0;
  }

  [[nodiscard]] Mount mount_at(const std::string& target) const {
    for (const Mount& mount : plan().mounts) {
      if (mount.target == target) return mount;
    }
    fail("nothing is planned at {}", target);
  }

  [[nodiscard]] std::optional<std::string> variable(const std::string& name) const {
    for (const policy::Variable& each : plan().environment) {
      if (each.name == name) return each.value;
    }
    return std::nullopt;
  }

  policy::Policy policy;
  Facts facts;
  BackendSpec backend{
      .name = "test",
      .traits = {.strategies = {Strategy::overlay, Strategy::copy, Strategy::bind}}};
};

}  // namespace cordon::plan
