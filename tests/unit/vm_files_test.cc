// The VM's file server, as a kernel that has been taken over could use it.
#include <unistd.h>

#include <random>

#include "backend/vm/files/server.h"
#include "base/path.h"
#include "support.h"

namespace cordon::backend::vm {
namespace {

class FileServer : public ThrowawayDirectory {
 protected:
  struct Reply {
    int error = 0;
    std::string body;

    [[nodiscard]] uint64_t first_number() const {
      uint64_t number = 0;
      body.copy(reinterpret_cast<char*>(&number), sizeof number);
      return number;
    }
  };

  void SetUp() override {
    ThrowawayDirectory::SetUp();
    for (const char* name : {"view", "view/inner", "outside"})
      make_directory(directory, name, 0755);
    create_file(directory, "outside/decoy", "decoy", 0644);
    create_file(directory, "view/file", "content", 0644);
    ASSERT_EQ(symlinkat(join(path, "outside").c_str(), directory.get(), "view/door"), 0);
    ASSERT_EQ(symlinkat(join(path, "outside/decoy").c_str(), directory.get(), "view/link"), 0);
    decoy = stat_entry(directory, "outside/decoy").value();
    server.emplace(open_file(directory, "view", O_PATH), Caching::exclusive);
  }

  void TearDown() override {
    const Stat now = stat_entry(directory, "outside/decoy").value();
    EXPECT_EQ(std::tie(now.st_ctim.tv_sec, now.st_ctim.tv_nsec, now.st_nlink, now.st_mode),
              std::tie(decoy.st_ctim.tv_sec, decoy.st_ctim.tv_nsec, decoy.st_nlink, decoy.st_mode));
    EXPECT_EQ(read_file(directory, "outside/decoy"), "decoy");
    EXPECT_EQ(list_directory(open_file(directory, "outside", kOpenDirectory)).size(), 1U);
    ThrowawayDirectory::TearDown();
  }

  static std::string text(const std::string& name) { return name + '\0'; }
  static std::string fields(const auto& value) { return std::string(bytes_of(value)); }

  // Skips any notifications.
  Reply ask(uint32_t opcode, uint64_t node, const std::string& body) {
    const fuse_in_header header{0, opcode, 1, node, geteuid(), getegid()};
    const std::string messages = server->handle(fields(header) + body);
    for (std::string_view rest = messages; !rest.empty();) {
      fuse_out_header out{};
      rest.copy(reinterpret_cast<char*>(&out), sizeof out);
      if (out.unique != 0) return {-out.error, std::string(rest.substr(sizeof out))};
      rest.remove_prefix(out.len);
    }
    return {};
  }

  uint64_t look_up(const std::string& name, uint64_t parent = FUSE_ROOT_ID) {
    return ask(FUSE_LOOKUP, parent, text(name)).first_number();
  }

  Stat decoy{};
  std::optional<Server> server;
};

TEST_F(FileServer, ReadsAFile) {
  const Reply opened = ask(FUSE_OPEN, look_up("file"), fields(fuse_open_in{O_RDONLY}));
  EXPECT_EQ(ask(FUSE_READ, 0, fields(fuse_read_in{opened.first_number(), 0, 100})).body, "content");
}

TEST_F(FileServer, TakesOnlyPlainNames) {
  for (const char* name : {"..", ".", "", "../outside", "door/decoy"}) {
    EXPECT_EQ(ask(FUSE_LOOKUP, FUSE_ROOT_ID, text(name)).error, EINVAL) << name;
    EXPECT_EQ(ask(FUSE_UNLINK, FUSE_ROOT_ID, text(name)).error, EINVAL) << name;
  }
}

TEST_F(FileServer, FollowsNoSymlink) {
  EXPECT_EQ(ask(FUSE_LOOKUP, look_up("door"), text("decoy")).error, ENOTDIR);
  const uint64_t link = look_up("link");
  EXPECT_EQ(ask(FUSE_OPEN, link, fields(fuse_open_in{O_RDWR | O_TRUNC})).error, EINVAL);
  for (const uint32_t change : {FATTR_MODE, FATTR_SIZE})
    EXPECT_NE(ask(FUSE_SETATTR, link, fields(fuse_setattr_in{change})).error, 0);
  EXPECT_EQ(ask(FUSE_SETATTR, link, fields(fuse_setattr_in{FATTR_MTIME})).error, 0);
  EXPECT_EQ(ask(FUSE_LINK, FUSE_ROOT_ID, fields(fuse_link_in{link}) + text("twin")).error, 0);
  const fuse_create_in create{O_WRONLY | O_TRUNC, 0644};
  EXPECT_EQ(ask(FUSE_CREATE, FUSE_ROOT_ID, fields(create) + text("link")).error, ESTALE);
}

TEST_F(FileServer, FollowsNoSymlinkInADirectorysPlace) {
  const uint64_t inner = look_up("inner");
  ASSERT_EQ(renameat2(directory.get(), "view/inner", directory.get(), "view/door", RENAME_EXCHANGE),
            0);
  EXPECT_EQ(ask(FUSE_UNLINK, inner, text("decoy")).error, ESTALE);
}

TEST_F(FileServer, OpensNoFifoAndMakesNoDevice) {
  const auto make = [&](uint32_t type) {
    return ask(FUSE_MKNOD, FUSE_ROOT_ID, fields(fuse_mknod_in{type | 0600}) + text("special"));
  };
  EXPECT_EQ(make(S_IFCHR).error, EPERM);
  EXPECT_EQ(ask(FUSE_OPEN, make(S_IFIFO).first_number(), fields(fuse_open_in{})).error, EINVAL);
}

TEST_F(FileServer, RevokesWhatTheHostHasChangedAndNothingElse) {
  const Reply opened = ask(FUSE_OPEN, look_up("file"), fields(fuse_open_in{O_RDWR}));
  ask(FUSE_WRITE, 0, fields(fuse_write_in{opened.first_number(), 0, 1}) + "C");
  EXPECT_EQ(look_up("absent"), 0U);
  EXPECT_EQ(server->revalidate(), "");
  create_file(directory, "view/absent", "", 0644);
  EXPECT_TRUE(contains(server->revalidate(), "absent"));
  remove_file(directory, "view/file");
  EXPECT_TRUE(contains(server->revalidate(), "file"));
  EXPECT_EQ(server->revalidate(), "");
}

// Small numbers make likely ids of nodes and handles, and keep the files small.
TEST_F(FileServer, SurvivesRandomRequests) {
  std::mt19937 random(1);  // NOLINT(cert-msc*,bugprone-random-generator-seed): reproducible
  const Strings names = {"file", "inner", "door", "link", "decoy", "a", "b"};
  uint64_t newest = FUSE_ROOT_ID;
  const auto small_number = [&]() -> uint64_t {
    return random() % 3 == 0 ? FUSE_ROOT_ID : newest - std::min<uint64_t>(random() % 8, newest);
  };
  size_t successes = 0;
  for (int round = 0; round < 60'000; ++round) {
    std::string body;
    for (size_t count = random() % 3 == 0 ? random() % 12 : random() % 3; count > 0; --count)
      body += fields(small_number());
    for (int count = 0; count < 2; ++count) body += text(names[random() % names.size()]);
    const uint32_t opcode = random() % 52;
    if (opcode == FUSE_FALLOCATE || opcode == FUSE_FSYNC || opcode == FUSE_FSYNCDIR) continue;
    if (opcode == FUSE_MKDIR) body.replace(0, sizeof(fuse_mkdir_in), fields(fuse_mkdir_in{0755}));
    if (opcode == FUSE_SETATTR) body[0] = static_cast<char>(body[0] & FATTR_MTIME);
    const Reply reply = ask(opcode, small_number(), body);
    if (reply.body.size() == sizeof(fuse_entry_out) && opcode < FUSE_OPEN)
      newest = std::max(newest, reply.first_number());
    successes += reply.error == 0 ? 1 : 0;
    if (round % 100 == 0) server->revalidate();
  }
  EXPECT_GT(successes, 5000U);
}

}  // namespace
}  // namespace cordon::backend::vm
