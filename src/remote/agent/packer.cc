#include "remote/agent/packer.h"

#include <sys/prctl.h>

#include "sys/packets.h"
#include "base/wall_clock.h"

namespace cordon::far {
namespace {

std::vector<TreeIndex> take_delivery(const Site& site, Conversation& peer) {
  std::vector<SentTree> trees = site.trees(true);
  std::vector<TreeIndex> shared;
  std::vector<bool> is_known;
  for (SentTree& tree : trees) {
    tree.may_unlock = true;
    shared.push_back(scan_tree(tree, {}, 0, true).index);
    is_known.push_back(peer.receive<std::string>() == digest_of(shared.back()));
  }
  for (size_t number = 0; number < shared.size(); ++number) {
    peer.send(static_cast<bool>(is_known[number]));
    if (!is_known[number]) send_index(peer, shared[number]);
  }
  site.receiver().receive_batch(peer, shared);
  return shared;
}

// Unreadable files are chmodded only in the final fetch, when the workload no longer runs. Writes
// through mmap may not update a file's timestamps, so the final fetch also rereads every file whose
// ctime falls within the run.
void serve_fetches(const Site& site, Conversation& peer, std::vector<TreeIndex>& shared,
                   int64_t delivered) {
  std::vector<SentTree> trees = site.trees(false);
  for (bool is_last = false; !is_last;) {
    is_last = peer.receive<Fetch>().is_last;
    for (SentTree& tree : trees) tree.may_unlock = is_last;
    send_batch(peer, trees, shared, is_last ? delivered : INT64_MAX);
  }
}

}  // namespace

Packer start_packer(const Site& site) {
  Packer packer;
  Fd lane;
  Fd news;
  std::tie(packer.lane, lane) = make_socket_pair();
  std::tie(packer.news, news) = make_packet_pair();
  packer.process = fork_process(0, [&] {
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    close_other_fds({lane.get(), news.get()});
    Conversation peer(std::move(lane));
    try {
      std::vector<TreeIndex> shared = take_delivery(site, peer);
      // File timestamps come from a coarse clock, which lags by up to a tick.
      const int64_t delivered = wall_clock_now() - 20'000'000;
      send_packet(news, kDelivered);
      serve_fetches(site, peer, shared, delivered);
    } catch (const Error& error) {
      if (error.code() != EPIPE) send_packet(news, std::string_view(error.what()).substr(0, 500));
    }
    return 0;
  });
  return packer;
}

}  // namespace cordon::far
