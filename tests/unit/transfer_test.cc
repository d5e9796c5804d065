#include "remote/transfer.h"

#include <rapidcheck.h>
#include <sys/socket.h>
#include <unistd.h>

#include <thread>

#include "remote/remote_connection.h"
#include "support.h"

namespace cordon::remote {
namespace {

using transfer::Put;
using transfer::Step;

class Transfer : public ThrowawayDirectory {
 protected:
  void SetUp() override {
    ThrowawayDirectory::SetUp();
    for (const char* name : {"from", "to", "outside"}) make_directory(directory, name, 0755);
    create_file(directory, "outside/decoy", "decoy", 0644);
    receiver.trees.push_back({open_file(directory, "to", O_PATH)});
    receiver.trees.push_back({});
    receiver.drafts = join(path, "drafts");
    receiver.owner = {geteuid(), getegid()};
    received[0] = sent[0] = index_of("to");
  }

  [[nodiscard]] TreeIndex index_of(const char* name) const {
    return scan_tree({open_file(directory, name, O_PATH), true}, {}, 0, true).index;
  }

  void synchronise() {
    auto [own_end, peer_end] = make_socket_pair();
    RecordStream sender(std::move(own_end));
    RecordStream peer(std::move(peer_end));
    const std::array trees = {SentTree{open_file(directory, "from", O_PATH), true}};
    const std::jthread sending([&] { send_batch(sender, trees, sent, INT64_MAX); });
    receiver.receive_batch(peer, received);
  }

  // Returns the receiver's complaint.
  std::string receive(const std::vector<Step>& steps, bool is_whole = true) {
    auto [own_end, peer_end] = make_socket_pair();
    {
      RecordStream sender(std::move(own_end));
      sender.send(Step(transfer::Begin()));
      for (const Step& step : steps) sender.send(step);
      if (is_whole) sender.send(Step(transfer::Finish()));
      sender.flush();
    }
    RecordStream peer(std::move(peer_end));
    return error_of([&] { return receiver.receive_batch(peer, received); });
  }

  Receiver receiver;
  std::array<TreeIndex, 1> sent;
  std::array<TreeIndex, 2> received;
};

Put file_at(std::string name, uint32_t mode = S_IFREG | 0644) {
  return {0, std::move(name), {mode}};
}

TEST_F(Transfer, AnySeriesOfChangesArrives) {
  const auto change = [&](const std::string& name, int how, mode_t mode) {
    const Fd parent = open_own(directory, parent_of(name), O_PATH | O_DIRECTORY);
    if (!parent) return;
    const mode_t before = stat_of(parent).st_mode;
    set_mode(parent, S_IRWXU, name);
    const std::string leaf(base_name(name));
    if (how < 4) remove_tree(parent, leaf);
    if (how == 1) create_file(parent, leaf, std::to_string(mode), mode);
    if (how == 2) check(symlinkat("../outside", parent.get(), leaf.c_str()), "make a link");
    if (how >= 3) make_directory(parent, leaf, mode);
    const Fd entry = try_open_beneath(parent, leaf, O_PATH);
    if (how == 5 && entry) set_mode(entry, mode, name);
    set_mode(parent, before, name);
  };
  EXPECT_TRUE(rc::check([&] {
    for (int count = *rc::gen::inRange(0, 8); count > 0; --count) {
      change(
          "from/" + *rc::gen::element<std::string>("a", "a.b", "a/a", "a/b", "a/a/a", "b", "b/a"),
          *rc::gen::inRange(0, 6), *rc::gen::element<mode_t>(0755, 0644, 0500, 0));
    }
    synchronise();
    RC_ASSERT(digest_of(index_of("to")) == digest_of(index_of("from")));
    RC_ASSERT(digest_of(received[0]) == digest_of(index_of("to")));
    RC_ASSERT(digest_of(sent[0]) == digest_of(received[0]));
  }));
  EXPECT_EQ(list_directory(open_file(directory, "outside", kOpenDirectory)).size(), 1);
}

TEST_F(Transfer, HolesStayHoles) {
  const Fd file = open_file(directory, "from/sparse", O_WRONLY | O_CREAT, 0644);
  ASSERT_EQ(pwrite(file.get(), "x", 1, off_t{1} << 36), 1);
  ASSERT_EQ(ftruncate(file.get(), off_t{1} << 37), 0);
  synchronise();
  const Fd copy = open_file(directory, "to/sparse", O_RDONLY);
  char letter = 0;
  EXPECT_EQ(pread(copy.get(), &letter, 1, off_t{1} << 36), 1);
  EXPECT_EQ(letter, 'x');
  EXPECT_EQ(stat_of(copy).st_size, off_t{1} << 37);
  EXPECT_LT(stat_of(copy).st_blocks, 1000);
}

TEST_F(Transfer, NoPathLeadsOutOfTheTree) {
  for (const std::string& name :
       Strings{"", "..", "../outside/new", "/new", "a//b", "a/", "./a", "a/../../new",
               std::string("a\0b", 3), std::string(256, 'a')}) {
    EXPECT_TRUE(contains(receive({file_at(name)}), "malformed")) << name;
    EXPECT_TRUE(contains(receive({transfer::Remove{0, name}}), "malformed")) << name;
  }
  EXPECT_TRUE(list_directory(open_file(directory, "to", kOpenDirectory)).empty());
}

TEST_F(Transfer, NoLinkIsFollowed) {
  const TreeIndex before = index_of("outside");
  const Put directory_link{0, "link", {S_IFLNK | 0777, 0, 0, "../outside"}};
  const Put file_link{0, "link", {S_IFLNK | 0777, 0, 0, "../outside/decoy"}};
  EXPECT_EQ(receive({directory_link, file_at("link/decoy")}), "");
  EXPECT_EQ(receive({directory_link, transfer::Remove{0, "link/decoy"}}), "");
  EXPECT_EQ(receive({directory_link, file_at("link", S_IFDIR)}), "");
  EXPECT_EQ(receive({file_link, Put{0, "link", {S_IFREG}, true}}), "");
  EXPECT_EQ(receive({file_link, transfer::Block{0, "x"}, file_at("link")}), "");
  EXPECT_EQ(index_of("outside"), before);
}

TEST_F(Transfer, NothingSpecialIsMadeAndNoOtherTreeIsChanged) {
  for (const uint32_t mode : {S_IFREG | S_ISUID, S_IFDIR | S_ISGID, S_IFIFO, S_IFCHR, S_IFSOCK, 0})
    EXPECT_TRUE(contains(receive({file_at("new", mode)}), "malformed")) << mode;
  for (const uint32_t tree : {1, 2})
    EXPECT_TRUE(contains(receive({Put{tree, "new", {S_IFREG}}}), "may only read"));
}

TEST_F(Transfer, ABatchThatIsCutShortChangesNothing) {
  EXPECT_EQ(receive({file_at("kept")}), "");
  EXPECT_TRUE(contains(receive({transfer::Remove{0, "kept"}, file_at("new")}, false), "cut short"));
  EXPECT_EQ(index_of("to").size(), 2);
  EXPECT_TRUE(try_stat(directory, "to/kept") && !try_stat(directory, "drafts"));
}

TEST(RecordStream, ARecordOfAnySizeIsNotExpanded) {
  auto [own_end, peer_end] = make_socket_pair();
  RecordStream sender(std::move(own_end));
  sender.send(std::string(8 << 20, 'x'));
  sender.flush();
  RecordStream peer(std::move(peer_end));
  EXPECT_FAILS(peer.receive<std::string>(), "malformed");
}

TEST(RemoteConnection, AMalformedMessageEndsIt) {
  for (const std::string& bytes :
       {encoded(uint32_t{2000}), encoded(std::string("\xff")),
        frame_of(protocol::ProxyToAgent(remote_message::End())),
        frame_of(std::variant<remote_message::Bytes>(
            remote_message::Bytes{static_cast<remote_message::MuxStream>(2), "x"}))}) {
    auto [own_end, peer_end] = make_socket_pair();
    RemoteConnection link(
        duplicate(own_end), duplicate(own_end), 1000,
        RemoteConnection::handler_for<protocol::AgentToProxy>([](const auto&) {}));
    write_all(peer_end, bytes, "a message");
    Poller poller;
    EXPECT_FAILS(link.wait(poller), "malformed");
  }
}

TEST_F(Transfer, LeavesTheSameRoomFreeAfterEachBatch) {
  create_file(directory, "from/first", "1", 0644);
  synchronise();
  ASSERT_TRUE(receiver.spare_room.has_value());
  receiver.spare_room = UINT64_MAX;
  EXPECT_NE(receive({transfer::Block{0, "2"}}).find("would fill the disk"), std::string::npos);
}

}  // namespace
}  // namespace cordon::remote
