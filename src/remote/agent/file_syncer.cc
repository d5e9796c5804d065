#include "remote/agent/file_syncer.h"

#include <sys/prctl.h>

#include "base/wall_clock.h"
#include "sys/packets.h"

namespace cordon::remote {
namespace {

std::vector<TreeIndex> take_delivery(const RemoteSandbox& sandbox, RecordStream& peer) {
  std::vector<SentTree> trees = sandbox.trees(true);
  std::vector<TreeIndex> shared;
  std::vector<bool> is_known;
  for (SentTree& tree : trees) {
    tree.may_chmod = true;
    shared.push_back(scan_tree(tree, {}, 0, true).index);
    is_known.push_back(peer.receive<std::string>() == digest_of(shared.back()));
  }
  for (size_t number = 0; number < shared.size(); ++number) {
    peer.send(static_cast<bool>(is_known[number]));
    if (!is_known[number]) send_index(peer, shared[number]);
  }
  sandbox.receiver().receive_batch(peer, shared);
  return shared;
}

// Unreadable files are chmodded only in the final fetch, when the workload no longer runs. Writes
// through mmap may not update a file's timestamps, so the final fetch also rereads every file whose
// ctime falls within the run.
void serve_fetches(const RemoteSandbox& sandbox, RecordStream& peer, std::vector<TreeIndex>& shared,
                   int64_t delivered) {
  std::vector<SentTree> trees = sandbox.trees(false);
  for (bool is_last = false; !is_last;) {
    const auto request = peer.receive<remote_message::Fetch>();
    is_last = request.is_last;
    if (request.brings_changes) {
      std::vector<transfer::Remove> declined;
      Receiver receiver = sandbox.receiver();
      receiver.declined = &declined;
      receiver.receive_batch(peer, shared);
      for (const transfer::Remove& each : declined) peer.send(transfer::Step(each));
      peer.send(transfer::Step(transfer::Finish()));
    }
    for (SentTree& tree : trees) tree.may_chmod = is_last;
    send_batch(peer, trees, shared, is_last ? delivered : INT64_MAX);
  }
}

}  // namespace

FileSyncer start_file_syncer(const RemoteSandbox& sandbox) {
  FileSyncer syncer;
  Fd stream;
  Fd reports;
  std::tie(syncer.stream, stream) = make_socket_pair();
  std::tie(syncer.reports, reports) = make_packet_pair();
  syncer.process = fork_process(0, [&] {
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    close_other_fds({stream.get(), reports.get()});
    RecordStream peer(std::move(stream));
    try {
      std::vector<TreeIndex> shared = take_delivery(sandbox, peer);
      // File timestamps come from a coarse clock, which lags by up to a tick.
      const int64_t delivered = wall_clock_now() - 20'000'000;
      send_packet(reports, kDelivered);
      serve_fetches(sandbox, peer, shared, delivered);
    } catch (const Error& error) {
      if (error.code() != EPIPE)
        send_packet(reports, std::string_view(error.what()).substr(0, 500));
    }
    return 0;
  });
  return syncer;
}

}  // namespace cordon::remote
