#include "supervisor/git_proxy.h"

#include <sys/file.h>
#include <sys/socket.h>

#include "base/codec.h"
#include "base/text.h"
#include "plan/host/facts.h"
#include "sys/debug_log.h"
#include "sys/packets.h"
#include "sys/tree.h"

namespace cordon::supervisor {
namespace {

// Each call is a few processes on the host, outside the sandbox's limits.
constexpr size_t kMaxGitCalls = 16;

}  // namespace

GitProxy::GitProxy(const plan::Plan& plan, protocol::Channel& channel, protocol::Streams& streams,
                   RunLog& log)
    : plan_(plan), channel_(channel), streams_(streams), log_(log) {
  if (!plan.git.calls_directory.empty()) channel.send(message::OpenGit{plan.git.calls_directory});
}

GitProxy::~GitProxy() {
  calls_.clear();
  try {
    if (scratch_lock_) remove_tree(kCurrentDirectory, scratch_);
  } catch (const std::exception& error) {
    debug("{}", error.what());
  }
}

void GitProxy::accept(const message::GitCall& call) {
  const protocol::StreamId id = protocol::stream_id(call.number, protocol::Port::git);
  const auto is_closed = [this](protocol::StreamId each) {
    return !streams_.is_sending(each) && !streams_.is_receiving(each);
  };
  if (plan_.git.calls_directory.empty() || !is_closed(id))
    fail("the guest sent a git call that is not wanted");
  open_.remove_if(is_closed);
  if (std::max(calls_.size(), open_.size()) >= kMaxGitCalls)
    return refuse(id, fmt::format("the host serves at most {} git calls at once", kMaxGitCalls));
  try {
    start(id);
  } catch (const Error& error) {
    refuse(id, error.what());
  }
}

void GitProxy::start(protocol::StreamId id) {
  // The next scratch repository removes a directory there that is no longer locked.
  if (!scratch_lock_) {
    scratch_ = join(plan_.state_directory, "scratch/" + random_hex(8));
    make_directories(scratch_, S_IRWXU);
    scratch_lock_ = open_file(kCurrentDirectory, scratch_, kOpenDirectory);
    check(flock(scratch_lock_.get(), LOCK_SH), "lock {}", scratch_);
  }
  protocol::GitProxySetup setup = plan_.git.proxy;
  setup.scratch = scratch_;
  const Fd setup_file = make_memory_file(encoded(setup));
  auto [connection, peer] = make_socket_pair();
  auto [reports, reporter] = make_packet_pair();
  calls_.push_back({Helper({plan::find_helper("cordon-git")},
                           {peer.get(), reporter.get(), setup_file.get()}, current_environment()),
                    std::move(reports)});
  open_.push_back(id);
  set_nonblocking(connection);
  streams_.send_from(id, {duplicate(connection)});
  const auto close_half = [number = connection.get()](int /*error*/, uint64_t /*written*/) {
    shutdown(number, SHUT_WR);
  };
  streams_.receive_into(id, {std::move(connection), close_half});
}

void GitProxy::refuse(protocol::StreamId id, const std::string& reason) {
  log_.git({.decision = "failed", .reason = reason});
  channel_.send(message::Data{id, frame_of(protocol::GitReply{true, reason})});
  channel_.send(message::End{id});
  channel_.send(message::Refuse{id});
}

void GitProxy::watch(Poller& poller) {
  calls_.remove_if([](const Call& call) { return !call.reports; });
  for (Call& call : calls_) poller.watch(call.reports, POLLIN, [&] { receive_report(call); });
}

void GitProxy::receive_report(Call& call) {
  const std::optional<Packet> packet = receive_packet(call.reports);
  if (!packet) return;
  if (packet->bytes.empty()) return call.reports.close();
  log_.git(decoded<protocol::GitUse>(packet->bytes, "the git proxy's report"));
  log_.commit();
  send_packet(call.reports, ".");
}

}  // namespace cordon::supervisor
