// Files that come out of a sandbox, or back from another machine.
#include <sys/socket.h>
#include <unistd.h>

#include "remote/transfer.h"
#include "scene.h"
#include "protocol/parcel.h"

namespace cordon::fuzz {
namespace {

using transfer::Step;

// The steps are packed here, as a fuzzer would get nowhere through the compression.
void changes(std::string_view input) {
  auto [near, far] = make_socket_pair();
  {
    Conversation sender(std::move(near));
    for (const Step& step : decoded<std::vector<Step>>(input, "the input")) sender.send(step);
    sender.flush();
  }
  const Scene scene;
  Receiver receiver{.drafts = "/tmp/drafts", .owner = {geteuid(), getegid()}, .spare_room = 0};
  receiver.trees.push_back({open_file(kCurrentFolder, "/tmp/scene/to", O_PATH)});
  receiver.trees.push_back({open_file(kCurrentFolder, "/tmp/scene/to", O_PATH), true});
  std::array<TreeIndex, 2> shared;
  Conversation peer(std::move(far));
  receiver.receive_batch(peer, shared);
}

Strings changes_seeds() {
  using namespace transfer;
  return {encoded(std::vector<Step>{
      Begin{1}, Put{0, "a", {S_IFDIR | 0755}}, Block{0, "x"}, Put{0, "a/b", {S_IFREG | 0644, 1}},
      Put{0, "l", {S_IFLNK | 0777, 0, 0, "../outside"}}, Put{0, "l/decoy", {S_IFREG | 0600}},
      Put{0, "a/b", {S_IFREG | 0600, 1}, true}, Remove{0, "l/decoy"}, Remove{0, "a"}, Finish()})};
}

void parcel(std::string_view input) {
  const Scene scene;
  unpack_parcel(make_memory_file(input), "/tmp/scene/to", "copy");
}

Strings parcel_seeds() {
  make_folders("/tmp/packed/a", 0755);
  replace_file(kCurrentFolder, "/tmp/packed/a/b", "x");
  check(symlink("../../outside", "/tmp/packed/l"), "make a link");
  make_folders("/tmp/packed/m", 0755);
  replace_file(kCurrentFolder, "/tmp/packed/m/decoy", "y");
  const Fd packed = make_memory_file();
  pack_parcel("/tmp/packed", packed);
  lseek(packed.get(), 0, SEEK_SET);
  return {read_all(packed)};
}

const Registration kFiles[] = {{"changes", {changes, changes_seeds}},
                               {"parcel", {parcel, parcel_seeds}}};

}  // namespace
}  // namespace cordon::fuzz
