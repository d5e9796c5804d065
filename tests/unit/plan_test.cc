#include "plan/plan.h"

#include <linux/capability.h>

#include <algorithm>

#include "plan/host/facts.h"
#include "plan/host/git_settings.h"
#include "planning.h"
#include "sys/landlock.h"

namespace cordon::plan {
namespace {

using Kind = Mount::Kind;

protocol::Enforcer enforcer_of(const std::optional<Limit>& limit) {
  if (!limit) fail("the limit is not planned");
  return limit->enforcer;
}

TEST_F(Planning, ByDefaultNoRealFileIsWritable) {
  const Plan made = plan();
  EXPECT_EQ(made.workdir, "/home/ada/app/src");
  EXPECT_EQ(made.notices, Strings{});
  EXPECT_EQ(made.caveats, Strings{});
  EXPECT_EQ(made.filter, protocol::FilterChoice{});
  EXPECT_EQ(mount_at("/home/ada/app").source, "/srv/state/app-1/trees/workspace/files");
  EXPECT_EQ(mount_at("/home/ada").source, "/srv/state/app-1/home");
  for (const Mount& mount : made.mounts) {
    EXPECT_FALSE(mount.kind == Kind::host && mount.writable) << mount.target;
  }
  EXPECT_TRUE(std::ranges::is_sorted(made.mounts, PathOrder(), &Mount::target));
}

TEST_F(Planning, ConnectIsInterceptedOnlyWithANetworkOrATrace) {
  EXPECT_FALSE(plan().filter.intercept_connects);
  policy.trace = true;
  EXPECT_TRUE(plan().filter.intercept_connects);
  policy.trace = false;
  policy.network.mode = policy::NetworkMode::internet;
  EXPECT_TRUE(plan().filter.intercept_connects);
}

TEST_F(Planning, TheModeChoosesTheStrategy) {
  policy.mode = policy::WorkspaceMode::copy;
  EXPECT_EQ(plan().strategy, Strategy::copy);
  EXPECT_EQ(mount_at("/home/ada/app").kind, Kind::storage);
  policy.mode = policy::WorkspaceMode::direct;
  EXPECT_EQ(plan().strategy, Strategy::bind);
  EXPECT_TRUE(mount_at("/home/ada/app").writable);
  policy.mode = policy::WorkspaceMode::readonly;
  EXPECT_FALSE(mount_at("/home/ada/app").writable);
}

TEST_F(Planning, ACopyLimitThatCannotBeKeptIsAnnounced) {
  facts.sharing_obstacle = "it is on NFS";
  EXPECT_EQ(plan().notices, Strings{});
  policy.copy_limit = 0;
  EXPECT_FALSE(plan().staging.copy_limit);
  EXPECT_TRUE(contains(plan().notices.at(0), "it is on NFS"));
}

TEST_F(Planning, OnlySharedSourceDirectoriesHoldRenames) {
  facts.storage.layers = {{.shared = {"node_modules"}}};
  EXPECT_EQ(mount_at("/home/ada/app").kind, Kind::overlay);
  EXPECT_FALSE(plan().filter.intercept_renames);
  facts.storage.layers.front().holds_renames = true;
  EXPECT_TRUE(plan().filter.intercept_renames);
  policy.mode = policy::WorkspaceMode::copy;
  EXPECT_EQ(plan().strategy, Strategy::copy);
}

TEST_F(Planning, WithoutLandlockOnlyAnExplicitLimitSharesTheHostsDirectories) {
  facts.storage.layers = {{.shared = {"node_modules"}}};
  facts.landlock_abi = kLandlockBackingFilesAbi - 1;
  EXPECT_EQ(plan().strategy, Strategy::copy);
  policy.copy_limit = 0;
  EXPECT_EQ(plan().strategy, Strategy::overlay);
  EXPECT_TRUE(contains(plan().caveats.at(0), "beside a shared directory"));
}

TEST_F(Planning, ABackendGetsOnlyWhatItOffers) {
  backend.traits.strategies = {Strategy::copy};
  EXPECT_EQ(plan().strategy, Strategy::copy);
  policy.mode = policy::WorkspaceMode::direct;
  EXPECT_FAILS(plan(), "cannot give a workspace in the mode direct");
}

TEST_F(Planning, EachLimitGetsTheBestEnforcerAtHand) {
  facts.cgroups = {.v2_controllers = {"pids"}};
  EXPECT_EQ(enforcer_of(plan().limits.pids), protocol::Enforcer::rlimit);
  EXPECT_FALSE(plan().limits.memory);

  policy.limits = {1 << 30, 500, 64, 1 << 30, std::chrono::seconds(1)};
  facts.cgroups = {.v2_controllers = {"memory"},
                   .v1_directories = {{"memory", "/m"}, {"pids", "/p"}}};
  const LimitPlan limits = plan().limits;
  EXPECT_EQ(enforcer_of(limits.memory), protocol::Enforcer::cgroup_v2);
  EXPECT_EQ(enforcer_of(limits.pids), protocol::Enforcer::cgroup_v1);
  EXPECT_EQ(enforcer_of(limits.cpus), protocol::Enforcer::watchdog);
  EXPECT_EQ(enforcer_of(limits.disk), protocol::Enforcer::watchdog);
  EXPECT_EQ(enforcer_of(limits.timeout), protocol::Enforcer::timer);

  facts.cgroups = {};
  EXPECT_EQ(enforcer_of(plan().limits.memory), protocol::Enforcer::watchdog);
  EXPECT_EQ(enforcer_of(plan().limits.pids), protocol::Enforcer::rlimit);
}

TEST_F(Planning, ADenialWins) {
  facts.read_write = {existing("/data"), existing("/data/keys/inner"), existing("/other")};
  facts.read_only = {existing("/other")};
  EXPECT_FALSE(mount_at("/other").writable);
  EXPECT_TRUE(plans("/data/keys/inner"));
  facts.hidden.paths = {{"/data/keys", {true}}, {"/other", {true}}};
  EXPECT_EQ(mount_at("/data/keys").kind, Kind::mask);
  EXPECT_FALSE(plans("/data/keys/inner"));
  EXPECT_FALSE(plans("/other"));
}

TEST_F(Planning, HidingInTheWorkspaceNeedsNoMount) {
  facts.hidden.paths = {{"/home/ada/app/keys", {true}}, {"/home/ada/app/keys/one", {}}};
  EXPECT_EQ(plan().tree_at("/home/ada/app").hidden, Strings{"keys"});
  EXPECT_FALSE(plans("/home/ada/app/keys"));
}

TEST_F(Planning, SecretsInShownDirectoriesAreCovered) {
  facts.read_only = {existing("/srv")};
  facts.toolchains = {.paths = {existing("/opt/tool")},
                      .credentials = {existing("/opt/tool/token", S_IFREG)}};
  facts.system_secrets = {{existing("/etc/decoy", S_IFREG), true}};
  for (const char* path : {"/srv/state", "/opt/tool/token", "/etc/decoy"}) {
    EXPECT_EQ(mount_at(path).kind, Kind::mask) << path;
  }
}

TEST_F(Planning, PathsThatWouldUndoTheSandboxAreRefused) {
  for (const char* path : {"/", "/home", "/home/ada", "/proc/1", "/run", "/srv/state/app-1"}) {
    facts.read_only = {existing(path)};
    EXPECT_FAILS(plan(), "is refused") << path;
  }
}

TEST_F(Planning, NoPlaceholderIsMadeAmongHostOrStagedFiles) {
  facts.read_write = {existing("/data"), existing("/data/a"), existing("/home/ada/app/out")};
  for (const auto mode : {policy::WorkspaceMode::staged, policy::WorkspaceMode::copy,
                          policy::WorkspaceMode::direct}) {
    policy.mode = mode;
    for (const char* path : {"/data", "/home/ada/app"}) EXPECT_TRUE(mount_at(path).make_target);
    for (const char* path : {"/data/a", "/home/ada/app/out", "/etc/hosts"}) {
      EXPECT_FALSE(mount_at(path).make_target) << path;
    }
  }
}

TEST_F(Planning, RootsWritesCannotCarryPrivilege) {
  facts.read_write = {existing("/data")};
  EXPECT_FALSE(plan().filter.forbid_set_id);
  facts.place.caller.is_root = true;
  EXPECT_TRUE(plan().filter.forbid_set_id);
  policy = {.allow_nesting = true};
  EXPECT_FAILS(plan(), "file capabilities");
  policy = {.capabilities = CapabilitySet{1} << CAP_SETFCAP};
  EXPECT_FAILS(plan(), "file capabilities");
}

TEST_F(Planning, DoingWithoutLandlockIsSaid) {
  EXPECT_TRUE(plan().landlock_files);
  facts.landlock_abi = 0;
  EXPECT_FALSE(plan().landlock_files);
  EXPECT_TRUE(contains(plan().caveats.at(0), "without Landlock"));
}

TEST_F(Planning, OnlyHarmlessVariablesPassByThemselves) {
  facts.caller_variables = {{"TERM", "vt100"}, {"API_KEY", "decoy"}, {"LC_TUNNEL", "decoy"}};
  EXPECT_EQ(variable("TERM"), "vt100");
  EXPECT_EQ(variable("HOME"), "/home/ada");
  EXPECT_EQ(variable("API_KEY"), std::nullopt);
  EXPECT_EQ(variable("LC_TUNNEL"), std::nullopt);
}

TEST_F(Planning, AFlagBeatsAFileWhichBeatsTheCaller) {
  facts.caller_variables = {{"TERM", "caller"}, {"API_KEY", "decoy"}};
  facts.file_variables = {{"TERM", "file"}, {"A", "file"}};
  policy.variables = {{"A", "flag"}, {"API_KEY"}, {"UNSET"}};
  EXPECT_EQ(variable("TERM"), "file");
  EXPECT_EQ(variable("A"), "flag");
  EXPECT_EQ(variable("API_KEY"), "decoy");
  EXPECT_EQ(variable("UNSET"), std::nullopt);
  EXPECT_TRUE(contains(plan().notices.at(0), "UNSET is not set"));
}

TEST(UnusedId, AvoidsAccountsGroupsAndSubordinateRanges) {
  const char* all = "         0          0 4294967295\n";
  const uid_t first = choose_unused_id("", "", all);
  EXPECT_GT(first, 65535);
  EXPECT_EQ(choose_unused_id(fmt::format("a:x:{}:{}::/:\n", first, first + 1), "", all), first + 2);
  EXPECT_EQ(choose_unused_id("", fmt::format("a:{}:10\n", first - 5), all), first + 5);
}

TEST(UnusedId, MustExistInTheCallersNamespace) {
  EXPECT_LT(choose_unused_id("", "", "0 100000 65536\n"), 65534);
  EXPECT_FAILS(choose_unused_id("", "", "0 1000 1\n"), "cannot find an unused user id");
}

Strings git_entries(std::string_view text) {
  Strings lines;
  for (const auto& [section, subsection, key, value] : parse_git_config(text)) {
    lines.push_back(fmt::format("{}|{}|{}|{}", section, subsection, key, value));
  }
  return lines;
}

TEST(GitConfig, IsReadAsGitReadsIt) {
  EXPECT_EQ(git_entries("\uFEFF; note\r\n[User]\r\n\tName = Ada L # note\r\n"
                        "[includeIf \"gitdir:~/Job/\"] path = \"a;b \"\n"
                        "[core]\nbare\nx = a\\\nb\\t\n"),
            (Strings{"user||name|Ada L", "includeif|gitdir:~/Job/|path|a;b ", "core||bare|true",
                     "core||x|ab\t"}));
  EXPECT_EQ(git_entries("[a]\nb = 1\n[broken\nc = 2\n"), Strings{"a||b|1"});
}

TEST(GitConfig, AQuotedValueCannotAddASetting) {
  const std::string name = "A \"B\" \\ #\n[core]\npager = x";
  EXPECT_EQ(git_entries("[user]\nname = " + quote_git_value(name)), Strings{"user||name|" + name});
}

}  // namespace
}  // namespace cordon::plan
