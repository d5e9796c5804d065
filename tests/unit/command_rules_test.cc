#include "policy/command_rules.h"

#include <gtest/gtest.h>

namespace cordon::policy {
namespace {

bool catches(const std::string& pattern, const std::string& line) {
  return match_command({parse_command_pattern(pattern)}, line).has_value();
}

TEST(CommandRules, CatchTheUsualSpellings) {
  for (const char* line :
       {"git push", "git  'push' -f", "cd a && git push", "true|git push", "a\ngit push",
        "A=1 sudo -n /usr/bin/git push", "echo $(git push)", "if git push; then :; fi",
        "timeout 5 git \\\npush", "bash -lc 'cd a; git push'", "# don't\ngit push",
        "cat <<E\ndon't\nE\ngit push", "timeout -s KILL 5 git push", "sudo -u root git push",
        "echo \"a $(git push)\"", "echo \"$(a) b\"; git push",
        R"x(cd "$(dirname "$(pwd)")" && git push)x",
        "git commit -m \"$(cat <<'E'\nDon't\nE\n)\" && git push"})
    EXPECT_TRUE(catches(" git  push", line)) << line;
  EXPECT_TRUE(catches("sudo", "sudo ls"));
  EXPECT_TRUE(catches("git * --force", "git push origin --force"));
}

TEST(CommandRules, LeaveOtherCommandsAlone) {
  for (const char* line : {"", "git pushd", "echo git push", "echo 'a; git push'", "legit push",
                           "a # b; git push", "sudo echo git push", "'"})
    EXPECT_FALSE(catches("git push", line)) << line;
}

}  // namespace
}  // namespace cordon::policy
