// Mount tables as the kernel prints them, against what a plan expects.
#include "confine/mount_check.h"

#include <gtest/gtest.h>

namespace cordon::protocol {
namespace {

constexpr std::string_view kPlanned =
    "10 1 0:1 / / ro - tmpfs none rw\n"
    "11 10 8:1 /usr /usr ro - ext4 /dev/sda rw\n"
    "12 10 0:2 / /tmp rw - tmpfs none rw\n";

ExpectedMounts planned() {
  return {{{"/"}, {"/usr"}, {.target = "/tmp", .may_be_writable = true, .type = "tmpfs"}}};
}

std::string fault_with(std::string_view more, const ExpectedMounts& expected = planned()) {
  return confine::find_mount_fault(parse_mount_table(std::string(kPlanned) + std::string(more)),
                                   expected);
}

TEST(MountCheck, TakesWhatWasPlanned) { EXPECT_EQ(fault_with(""), ""); }

TEST(MountCheck, FindsAnOldRootThatIsStackedOnTheNewOne) {
  EXPECT_TRUE(
      fault_with("13 10 8:1 / / ro - ext4 /dev/sda rw\n").starts_with("left a second mount"));
}

TEST(MountCheck, FindsAdditionsAndWhatIsMissing) {
  EXPECT_EQ(fault_with("13 12 8:1 /home /tmp/a\\040b ro - ext4 /dev/sda rw\n"),
            "added /tmp/a b to the sandbox");
  ExpectedMounts more = planned();
  more.list.push_back({"/usr/key"});
  EXPECT_EQ(fault_with("", more), "left out /usr/key");
  more.list.back().is_required = false;
  EXPECT_EQ(fault_with("", more), "");
}

TEST(MountCheck, JudgesTheTopOfAStack) {
  EXPECT_EQ(fault_with("13 11 8:1 /usr /usr rw - ext4 /dev/sda rw\n"), "left /usr writable");
  EXPECT_EQ(fault_with("13 12 8:1 / /tmp rw - ext4 /dev/sda rw\n"),
            "mounted ext4 on /tmp, and not tmpfs");
}

TEST(MountCheck, PassesOverWhatIsCovered) {
  const std::string inner = "13 12 8:1 / /tmp/a/b rw - ext4 /dev/sda rw\n";
  EXPECT_EQ(fault_with(inner + "14 12 0:3 / /tmp rw - tmpfs none rw\n"), "");
  ExpectedMounts more = planned();
  more.list.push_back({"/tmp/a"});
  EXPECT_EQ(fault_with(inner + "14 12 0:3 / /tmp/a ro - tmpfs none rw\n", more), "");
}

TEST(MountCheck, TakesTheHostsOwnMountsInABindIfTheyAreNoMoreWritable) {
  ExpectedMounts more = planned();
  confine::expect_inherited(more, "/usr", "/usr", false,
                            parse_mount_table("5 1 8:2 / /usr/local rw - ext4 /dev/sdb rw\n"));
  EXPECT_EQ(fault_with("13 11 8:2 / /usr/local ro - ext4 /dev/sdb rw\n", more), "");
  EXPECT_EQ(fault_with("13 11 8:2 / /usr/local rw - ext4 /dev/sdb rw\n", more),
            "left /usr/local writable");
}

}  // namespace
}  // namespace cordon::protocol
