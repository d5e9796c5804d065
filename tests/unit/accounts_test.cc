#include "base/accounts.h"

#include <fmt/ranges.h>
#include <gtest/gtest.h>

namespace cordon {
namespace {

std::string described_user(std::string_view text) {
  const std::optional<Account> account =
      find_user(text, "node:x:1000:1001::/home/node:/bin/sh\n7:x:0:0::/:\nbroken:x:no:no\n",
                "staff:x:50:other,node\nnode:x:1001:node\nnodes:x:60:nodes\n");
  if (!account) return "none";
  return fmt::format("{}:{} [{}] {}", account->uid, account->gid, fmt::join(account->groups, " "),
                     account->home);
}

TEST(Accounts, AUserHasItsGroupsUnlessOneIsNamed) {
  EXPECT_EQ(described_user("node"), "1000:1001 [1001 50] /home/node");
  EXPECT_EQ(described_user("1000"), "1000:1001 [1001 50] /home/node");
  EXPECT_EQ(described_user("node:staff"), "1000:50 [50] /home/node");
  EXPECT_EQ(described_user("node:9"), "1000:9 [9] /home/node");
  EXPECT_EQ(described_user("root:root"), "0:0 [0] /");
}

TEST(Accounts, ANumberIsNeverAName) { EXPECT_EQ(described_user("7"), "7:0 [0] "); }

TEST(Accounts, AnUnknownNameOrAnImpossibleIdIsNoUser) {
  for (const char* text : {"", ":0", "nobody", "node:none", "broken", "-1", "4294967295"})
    EXPECT_EQ(described_user(text), "none") << text;
}

}  // namespace
}  // namespace cordon
