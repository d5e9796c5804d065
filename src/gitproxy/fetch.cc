#include "gitproxy/fetch.h"

#include <thread>

#include "base/text.h"
#include "gitproxy/advertisement.h"
#include "gitproxy/transport.h"
#include "sys/debug_log.h"

namespace cordon::gitproxy {
namespace {

using protocol::expect_pkt;
using protocol::kFlushPkt;
using protocol::pkt_text;

void fetch_over_ssh(const Call& call, const Remote& remote) {
  Child ssh = start_ssh(call, remote, "git-upload-pack");
  std::thread([input = call.input(), server = std::move(ssh.input)] {
    try {
      for (std::string pkt; !(pkt = protocol::read_pkt(input)).empty();)
        write_all(server, pkt, "to ssh");
    } catch (const Error& error) {
      debug("{}", error.what());
    }
  }).detach();
  protocol::read_pieces(ssh.output, [&](std::string_view piece) { call.send(piece); });
  ssh.finish("ssh");
}

// Passes the server's pkt-lines on, up to and with a flush.
void relay_section(const Call& call, FdRef server) {
  for (std::string pkt; pkt != kFlushPkt;) call.send(pkt = expect_pkt(server));
}

// Version 2 keeps no state between requests, so git inside need not know that it speaks over HTTP.
void fetch_version_2(const Call& call, const Child& http) {
  relay_section(call, http.output);
  for (std::string pkt; !(pkt = protocol::read_pkt(call.input())).empty() && pkt != kFlushPkt;) {
    if (!pkt_text(pkt).starts_with("command=")) fail("a request of the fetch is malformed");
    for (; pkt != kFlushPkt; pkt = expect_pkt(call.input())) write_all(http.input, pkt, "to git");
    write_all(http.input, pkt, "to git");
    while ((pkt = expect_pkt(http.output)) != protocol::kResponseEndPkt) call.send(pkt);
  }
}

// In version 0, git inside expects a server that remembers. So it is told that nothing is common
// until it has named all of its commits, and the server gets the newest of those in one request.
class OldFetch {
 public:
  OldFetch(const Call& call, HttpClient& http)
      : call_(call),
        http_(http),
        server_(http.take_over(fmt::format("fetch {:0>40} refs/heads/cordon-none", 1))) {}

  void relay() {
    relay_advertisement(
        server_, [&](std::string_view bytes) { call_.send(bytes); },
        [](std::string_view name) { return !name.starts_with("multi_ack") && name != "no-done"; });
    read_wants();
    if (request_ == kFlushPkt) return;
    if (deepens_) {
      post();
      relay_section(call_, server_);
    }
    read_haves();
    post();
    while (deepens_ && expect_pkt(server_) != kFlushPkt) {
    }
    // A server may repeat its one acknowledgement.
    std::string pkt = expect_pkt(server_);
    call_.send(pkt);
    while (pkt_text(pkt = expect_pkt(server_)).starts_with("ACK ")) {
    }
    call_.send(pkt);
    if (pkt != kFlushPkt) relay_section(call_, server_);
  }

 private:
  static constexpr size_t kMaxWantBytes = 64 << 20;
  static constexpr size_t kMaxHaveBytes = 512 << 10;

  void read_wants() {
    for (std::string pkt; pkt != kFlushPkt; request_ += pkt) {
      pkt = expect_pkt(call_.input());
      deepens_ |= pkt_text(pkt).starts_with("deepen");
      if (request_.size() > kMaxWantBytes) fail("the fetch asks for too much");
    }
  }

  void read_haves() {
    const size_t limit = request_.size() + kMaxHaveBytes;
    for (std::string pkt; pkt_text(pkt = expect_pkt(call_.input())) != "done";) {
      if (pkt == kFlushPkt) {
        call_.send(protocol::make_pkt("NAK\n"));
      } else if (request_.size() < limit) {
        request_ += pkt;
      }
    }
    request_ += protocol::make_pkt("done\n");
  }

  void post() const {
    http_.add_to_request(request_);
    http_.end_request();
  }

  const Call& call_;
  HttpClient& http_;
  FdRef server_;
  std::string request_;
  bool deepens_ = false;
};

}  // namespace

void serve(Call& call, const protocol::git_request::Fetch& request) {
  call.use.action = "fetch";
  const Remote remote = open_remote(call, request.remote, Direction::fetch, request.url);
  call.log("allowed");
  if (remote.url.is_ssh) return fetch_over_ssh(call, remote);
  HttpClient http(call, remote);
  try {
    http.connect_version_2() ? fetch_version_2(call, http.child) : OldFetch(call, http).relay();
  } catch (const Error&) {
    http.explain_failure();
    throw;
  }
}

}  // namespace cordon::gitproxy
