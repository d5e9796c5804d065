#include "protocol/git_wire.h"

#include "policy/git_access.h"
#include "support.h"

namespace cordon::protocol {
namespace {

std::string parts_of_git_url(std::string_view text) {
  const std::optional<GitUrl> url = parse_git_url(text);
  if (!url) return "refused";
  return fmt::format("{} {}|{}|{}|{}", url->is_ssh ? "ssh" : "http", url->login, url->host,
                     url->port, url->path);
}

TEST(GitUrl, IsSplitAsGitDoes) {
  EXPECT_EQ(parts_of_git_url("git@a.test:b/c.git"), "ssh git|a.test||b/c.git");
  EXPECT_EQ(parts_of_git_url("a:/~b"), "ssh |a||~b");
  EXPECT_EQ(parts_of_git_url("git@[::1]:b"), "ssh git|::1||b");
  EXPECT_EQ(parts_of_git_url("ssh://me@[::1]:22/b%20c%41"), "ssh me|::1|22|/b cA");
  EXPECT_EQ(parts_of_git_url("https://me:pw@a.test:8443/b"), "http me:pw|a.test|8443|/b");
}

TEST(GitUrl, IsRefusedIfItCouldRunAProgram) {
  for (const char* text : {"/a/b", "./a:b", "file:///a", "ext::sh", "git://a.test/b", "-oX=y:a",
                           "ssh://-oX=y/a", "ssh://%2doX/a", "a:-b", "ssh://a:x/b", "ssh://`a`/b"})
    EXPECT_EQ(parts_of_git_url(text), "refused") << text;
}

TEST(GitUrl, IsShownWithoutItsLogin) {
  for (const char* text : {"https://me:pw@a.test/b", "https://token@a.test/b",
                           "https://me:p/w@a.test/b", "https://a.test/b?token=x"})
    EXPECT_EQ(without_login(text), "https://a.test/b");
  for (const char* text : {"ssh://git@a.test:22/b", "https://a.test/@b", "https://a.test:1/@b"})
    EXPECT_EQ(without_login(text), text);
}

TEST(GitPush, AStarMatchesSlashesAndAPlusAllowsForce) {
  using enum policy::PushRight;
  const std::vector<std::string> globs = {"agent/*", "+agent/tmp-*", "main"};
  EXPECT_EQ(policy::push_right(globs, "agent/a/b"), fast_forward);
  EXPECT_EQ(policy::push_right(globs, "agent/tmp-1"), force);
  EXPECT_EQ(policy::push_right(globs, "main2"), none);
  EXPECT_EQ(policy::push_right(globs, "x/main"), none);
}

}  // namespace
}  // namespace cordon::protocol
