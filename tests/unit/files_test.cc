// The kernel's tables, and real files in a throwaway folder.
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

class Files : public ThrowawayFolder {
 protected:
  void link(const std::string& name, const std::string& target) const {
    check(symlinkat(target.c_str(), folder.get(), name.c_str()), "make the link {}", name);
  }
};

TEST_F(Files, ResolvingFollowsLinksBeforeDotsAndRemembersThem) {
  make_folders(path + "/a/b", 0700);
  link("inner", "a/b");
  link("outer", path + "/inner");
  const ResolvedPath resolved = resolve_path(path + "//outer/./..");
  EXPECT_EQ(resolved.path, path + "/a");
  EXPECT_TRUE(resolved.is_folder());
  ASSERT_EQ(resolved.links.size(), 2);
  EXPECT_EQ(resolved.links[0].path, path + "/outer");
  EXPECT_EQ(resolved.links[1].target, "a/b");
  EXPECT_TRUE(resolve_path("/").is_folder());
}

TEST_F(Files, ResolvingSaysWhatStoppedIt) {
  create_file(folder, "file", "", 0600);
  link("loop", "loop");
  link("dangling", "missing");
  EXPECT_EQ(resolve_path(path + "/loop").error, ELOOP);
  EXPECT_EQ(resolve_path(path + "/file/x").error, ENOTDIR);
  const ResolvedPath missing = resolve_path(path + "/dangling/x/../y");
  EXPECT_EQ(missing.error, ENOENT);
  EXPECT_EQ(missing.path, path + "/missing/y");
}

TEST_F(Files, OpeningBeneathFollowsNoLink) {
  make_folder(folder, "real", 0700);
  create_file(folder, "real/file", "", 0600);
  link("alias", "real");
  EXPECT_TRUE(try_open(folder, "alias/file", O_RDONLY));
  EXPECT_TRUE(try_open_beneath(folder, "real/file", O_RDONLY));
  EXPECT_FALSE(try_open_beneath(folder, "alias/file", O_RDONLY));
}

TEST_F(Files, AVeryDeepTreeOfLockedFoldersIsRemoved) {
  // Grown from the top, because each step costs the kernel time in proportion to its depth.
  make_folder(folder, "tree", 0700);
  for (int depth = 1; depth < 5000; ++depth) {
    make_folder(folder, "top", 0700);
    ASSERT_EQ(renameat(folder.get(), "tree", folder.get(), "top/tree"), 0);
    ASSERT_EQ(fchmodat(folder.get(), "top/tree", 0, 0), 0);
    ASSERT_EQ(renameat(folder.get(), "top", folder.get(), "tree"), 0);
  }
  ASSERT_EQ(fchmodat(folder.get(), "tree", 0, 0), 0);
  remove_tree(folder, "tree");
  EXPECT_TRUE(list_folder(folder).empty());
}

TEST_F(Files, RemovingATreeSparesWhatItLinksTo) {
  make_folder(folder, "decoy", 0700);
  create_file(folder, "decoy/file", "kept", 0600);
  make_folder(folder, "tree", 0700);
  link("tree/link", "../decoy");
  link("link", "decoy");
  for (const char* name : {"tree", "link", "missing"}) remove_tree(folder, name);
  EXPECT_EQ(list_folder(folder).size(), 1);
  EXPECT_EQ(read_file(folder, "decoy/file"), "kept");
}

}  // namespace
}  // namespace cordon
