// The kernel's tables, and real files in a throwaway directory.
#include <unistd.h>

#include "support.h"
#include "sys/cgroup.h"
#include "sys/mount.h"

namespace cordon {
namespace {

TEST(MountTable, ReadsEscapesAndSkipsBrokenLines) {
  const auto table = parse_mount_table(
      "36 35 98:0 /sub /mnt/my\\040disk rw master:1 shared:2 - ext4 /dev/sda rw,errors=continue\n"
      "not a mount\n"
      "1 2 - ext4\n"
      "37 35 0:4 / /tmp rw - tmpfs  rw,size=1k\n");
  ASSERT_EQ(table.size(), 2);
  EXPECT_EQ(table[0].root, "/sub");
  EXPECT_EQ(table[0].point, "/mnt/my disk");
  EXPECT_EQ(table[0].type, "ext4");
  EXPECT_EQ(table[0].options, "rw,errors=continue");
  EXPECT_EQ(table[1].options, "rw,size=1k");
}

TEST(OwnCgroup, IsFoundInEitherVersion) {
  const std::vector<MountedFilesystem> mounts = {{"/", "/cg/cpuset", "cgroup", "rw,cpuset"},
                                                 {"/", "/cg/cpu", "cgroup", "rw,cpu,cpuacct"},
                                                 {"/", "/cg/unified", "cgroup2", "rw"}};
  const char* membership = "3:cpuset:/a\n2:cpu,cpuacct:/b\n0::/c:d\n";
  EXPECT_EQ(own_cgroup("cpu", membership, mounts), "/cg/cpu/b");
  EXPECT_EQ(own_cgroup("", membership, mounts), "/cg/unified/c:d");
  EXPECT_EQ(own_cgroup("memory", membership, mounts), std::nullopt);
}

TEST(OwnCgroup, MustLieInTheMountedPart) {
  const std::vector<MountedFilesystem> part = {{"/box", "/cg", "cgroup2", "rw"}};
  EXPECT_EQ(own_cgroup("", "0::/box/job\n", part), "/cg/job");
  EXPECT_EQ(own_cgroup("", "0::/boxes\n", part), std::nullopt);
  EXPECT_EQ(own_cgroup("", "0::/../other\n", {{"/", "/cg", "cgroup2", "rw"}}), std::nullopt);
}

class Files : public ThrowawayDirectory {
 protected:
  void link(const std::string& name, const std::string& target) const {
    check(symlinkat(target.c_str(), directory.get(), name.c_str()), "make the link {}", name);
  }
};

TEST_F(Files, ResolvingFollowsLinksBeforeDotsAndRemembersThem) {
  make_directories(path + "/a/b", 0700);
  link("inner", "a/b");
  link("outer", path + "/inner");
  const ResolvedPath resolved = resolve_path(path + "//outer/./..");
  EXPECT_EQ(resolved.path, path + "/a");
  EXPECT_TRUE(resolved.is_directory());
  ASSERT_EQ(resolved.links.size(), 2);
  EXPECT_EQ(resolved.links[0].path, path + "/outer");
  EXPECT_EQ(resolved.links[1].target, "a/b");
  EXPECT_TRUE(resolve_path("/").is_directory());
}

TEST_F(Files, ResolvingSaysWhatStoppedIt) {
  create_file(directory, "file", "", 0600);
  link("loop", "loop");
  link("dangling", "missing");
  EXPECT_EQ(resolve_path(path + "/loop").error, ELOOP);
  EXPECT_EQ(resolve_path(path + "/file/x").error, ENOTDIR);
  const ResolvedPath missing = resolve_path(path + "/dangling/x/../y");
  EXPECT_EQ(missing.error, ENOENT);
  EXPECT_EQ(missing.path, path + "/missing/y");
}

TEST_F(Files, OpeningBeneathFollowsNoLink) {
  make_directory(directory, "real", 0700);
  create_file(directory, "real/file", "", 0600);
  link("alias", "real");
  EXPECT_TRUE(try_open(directory, "alias/file", O_RDONLY));
  EXPECT_TRUE(try_open_beneath(directory, "real/file", O_RDONLY));
  EXPECT_FALSE(try_open_beneath(directory, "alias/file", O_RDONLY));
}

TEST_F(Files, AVeryDeepTreeOfLockedDirectoriesIsRemoved) {
  // Grown from the top, because each step costs the kernel time in proportion to its depth.
  make_directory(directory, "tree", 0700);
  for (int depth = 1; depth < 5000; ++depth) {
    make_directory(directory, "top", 0700);
    ASSERT_EQ(renameat(directory.get(), "tree", directory.get(), "top/tree"), 0);
    ASSERT_EQ(fchmodat(directory.get(), "top/tree", 0, 0), 0);
    ASSERT_EQ(renameat(directory.get(), "top", directory.get(), "tree"), 0);
  }
  ASSERT_EQ(fchmodat(directory.get(), "tree", 0, 0), 0);
  remove_tree(directory, "tree");
  EXPECT_TRUE(list_directory(directory).empty());
}

TEST_F(Files, RemovingATreeSparesWhatItLinksTo) {
  make_directory(directory, "decoy", 0700);
  create_file(directory, "decoy/file", "kept", 0600);
  make_directory(directory, "tree", 0700);
  link("tree/link", "../decoy");
  link("link", "decoy");
  for (const char* name : {"tree", "link", "missing"}) remove_tree(directory, name);
  EXPECT_EQ(list_directory(directory).size(), 1);
  EXPECT_EQ(read_file(directory, "decoy/file"), "kept");
}

}  // namespace
}  // namespace cordon
