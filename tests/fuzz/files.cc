// Files that come out of a sandbox, or back from another machine.
#include <sys/socket.h>
#include <unistd.h>

#include "protocol/archive_stream.h"
#include "remote/transfer.h"
#include "scene.h"

namespace cordon::fuzz {
namespace {

using remote::transfer::Step;

// The steps are packed here, as a fuzzer would get nowhere through the compression.
void changes(std::string_view input) {
  auto [own_end, peer_end] = make_socket_pair();
  {
    remote::RecordStream sender(std::move(own_end));
    for (const Step& step : decoded<std::vector<Step>>(input, "the input")) sender.send(step);
    sender.flush();
  }
  const Scene scene;
  remote::Receiver receiver{
      .drafts = "/tmp/drafts", .owner = {geteuid(), getegid()}, .spare_room = 0};
  receiver.trees.push_back({open_file(kCurrentDirectory, "/tmp/scene/to", O_PATH)});
  receiver.trees.push_back({open_file(kCurrentDirectory, "/tmp/scene/to", O_PATH), true});
  std::array<remote::TreeIndex, 2> shared;
  remote::RecordStream peer(std::move(peer_end));
  receiver.receive_batch(peer, shared);
}

Strings changes_seeds() {
  using namespace remote::transfer;
  return {encoded(std::vector<Step>{
      Begin{1}, Put{0, "a", {S_IFDIR | 0755}}, Block{0, "x"}, Put{0, "a/b", {S_IFREG | 0644, 1}},
      Put{0, "l", {S_IFLNK | 0777, 0, 0, "../outside"}}, Put{0, "l/decoy", {S_IFREG | 0600}},
      Put{0, "a/b", {S_IFREG | 0600, 1}, true}, Remove{0, "l/decoy"}, Remove{0, "a"}, Finish()})};
}

void archive_stream(std::string_view input) {
  const Scene scene;
  protocol::unpack_archive_stream(make_memory_file(input), "/tmp/scene/to", "copy");
}

Strings archive_stream_seeds() {
  make_directories("/tmp/packed/a", 0755);
  replace_file(kCurrentDirectory, "/tmp/packed/a/b", "x");
  check(symlink("../../outside", "/tmp/packed/l"), "make a link");
  make_directories("/tmp/packed/m", 0755);
  replace_file(kCurrentDirectory, "/tmp/packed/m/decoy", "y");
  const Fd packed = make_memory_file();
  protocol::pack_archive_stream("/tmp/packed", packed);
  lseek(packed.get(), 0, SEEK_SET);
  return {read_all(packed)};
}

const Registration kFiles[] = {{"changes", {changes, changes_seeds}},
                               {"archive-stream", {archive_stream, archive_stream_seeds}}};

}  // namespace
}  // namespace cordon::fuzz
