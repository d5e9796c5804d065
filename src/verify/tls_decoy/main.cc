// cordon-tls-decoy: both ends of TLS for `cordon verify`, whose probe is static and has no TLS
// library. The server passes each request to the decoy web server. The client takes a request from
// the probe, and speaks TLS over that same connection, which the probe joins to a tunnel of its
// own.
#include <openssl/ssl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "gateway/http2_message.h"
#include "gateway/http2_session.h"
#include "gateway/tls.h"
#include "protocol/probe.h"
#include "sys/debug_log.h"
#include "sys/files.h"
#include "sys/helper.h"
#include "sys/poller.h"
#include "sys/signals.h"
#include "sys/socket.h"

namespace cordon::verify {
namespace {

using gateway::Field;
using gateway::Http2Session;
using gateway::Http2StreamId;
using Receive = std::function<std::string()>;  // returns nothing at the end

std::string receive_head(const Receive& receive) {
  std::string head;
  while (!head.ends_with("\r\n\r\n")) {
    const std::string piece = receive();
    if (piece.empty() || head.size() > 64 << 10) fail("there is no request");
    head += piece;
  }
  return head;
}

class Peer {
 public:
  Peer(gateway::Owned<SSL> session, FdRef socket) : session_(std::move(session)) {
    // The client accepts any certificate, so that a refusal is the gateway's.
    SSL_set_verify(session_.get(), SSL_VERIFY_NONE, nullptr);
    SSL_set_fd(session_.get(), socket.get());
    if (SSL_do_handshake(session_.get()) != 1) fail("the handshake failed");
  }

  [[nodiscard]] bool speaks_http2() const { return gateway::has_chosen_http2(session_.get()); }
  void send(std::string_view bytes) const {
    if (!bytes.empty()) SSL_write(session_.get(), bytes.data(), static_cast<int>(bytes.size()));
  }
  [[nodiscard]] std::string receive() const {
    std::array<char, 4096> piece{};
    const int size = SSL_read(session_.get(), piece.data(), piece.size());
    return {piece.data(), static_cast<size_t>(std::max(size, 0))};
  }
  void close() const { SSL_shutdown(session_.get()); }

 private:
  gateway::Owned<SSL> session_;
};

std::string ask_web_server(uint16_t port, const std::string& request) {
  const Fd fd(check(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket"));
  if (connect_socket(fd, SocketAddress({kLoopback4, port})) != 0) fail("no web server");
  write_all(fd, request, "a request");
  return read_all(fd);
}

// Either end of an HTTP/2 connection that carries one request.
class Http2End : Http2Session::Handler {
 public:
  Http2End(Http2Session::Role role, const Peer& peer) : session_(role, *this), peer_(peer) {}

  void serve(uint16_t web_port) {
    if (!run_until([&] { return id_ != 0; })) return;
    body_ = ask_web_server(web_port, gateway::request_from_fields(fields_, false).text());
    session_.send_reply(id_, {{":status", "200"}}, true);
    run_until([] { return false; });
  }

  // Returns the reply as HTTP/1.1 would have it.
  std::string ask(std::string_view request) {
    gateway::MessageReader reader(gateway::MessageReader::Kind::request);
    reader.feed(request);
    session_.send_request(gateway::fields_of(reader.head()), false);
    run_until([&] { return is_closed_; });
    return gateway::reply_from_fields(fields_).text() + body_;
  }

 private:
  bool run_until(const std::function<bool()>& is_done) {
    for (peer_.send(session_.take_output()); !is_done(); peer_.send(session_.take_output())) {
      const std::string bytes = peer_.receive();
      if (bytes.empty()) return false;
      session_.receive(bytes);
    }
    return true;
  }

  void on_fields(Http2StreamId id, std::vector<Field> fields, bool /*ends_stream*/) override {
    id_ = id;
    fields_ = std::move(fields);
  }
  void on_data(Http2StreamId /*id*/, std::string_view bytes) override { body_ += bytes; }
  void on_end(Http2StreamId /*id*/) override {}
  void on_close(Http2StreamId /*id*/, uint32_t /*error*/) override { is_closed_ = true; }
  Http2Session::Body next_body(Http2StreamId /*id*/) override { return {body_, true}; }

  Http2Session session_;
  const Peer& peer_;
  Http2StreamId id_ = 0;
  std::vector<Field> fields_;
  std::string body_;
  bool is_closed_ = false;
};

struct Site {
  protocol::Authority authority;
  policy::Host host;
  uint16_t web_port = 0;
  std::string no_roots;
};

void be_server(const Site& site, FdRef socket) {
  gateway::Tls tls(site.authority, site.no_roots);
  const Peer peer(tls.accept_as(site.host, true), socket);
  if (peer.speaks_http2())
    Http2End(Http2Session::Role::server, peer).serve(site.web_port);
  else
    peer.send(ask_web_server(site.web_port, receive_head([&] { return peer.receive(); })));
  peer.close();
}

void be_client(const Site& site, FdRef socket) {
  const std::string order = receive_head([&] {
    char byte = 0;
    return read(socket.get(), &byte, 1) == 1 ? std::string(1, byte) : "";
  });
  const auto [is_http2, server_name, request] = protocol::parse_tls_order(order);
  gateway::Tls tls(site.authority, site.no_roots);
  const Peer peer(tls.connect_to({server_name}, is_http2), socket);
  if (peer.speaks_http2() != is_http2) fail("the server chose another protocol");
  std::string reply;
  if (is_http2) {
    reply = Http2End(Http2Session::Role::client, peer).ask(request);
  } else {
    peer.send(request);
    for (std::string piece; !(piece = peer.receive()).empty();) reply += piece;
  }
  write_all(socket, std::string(protocol::kTlsReplyMark) + reply, "the reply");
  // Closing with unread bytes would reset the connection, and might lose the reply.
  shutdown(socket.get(), SHUT_WR);
  read_all(socket);
}

// A failure shows to the probe as a missing reply.
void take_connection(const Site& site, FdRef listener, void (*play)(const Site&, FdRef)) {
  std::thread([&site, play, socket = Fd(accept(listener.get(), nullptr, nullptr))] {
    try {
      play(site, socket);
    } catch (const Error& error) {
      debug("{}", error.what());
    }
  }).detach();
}

// Takes the server's name and the web server's port. Descriptors 3 and 4 are the server's and the
// client's listeners, and 5 gets the certificate of the server's CA.
int run(int argc, char** argv) {
  if (argc != 3) fail("cordon-tls-decoy is started by `cordon verify`, not by hand");
  check(prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0), "follow the parent");
  set_ignored(SIGPIPE, true);
  gateway::start_tls_library();
  const Site site{gateway::make_authority(), {argv[1]}, parse_number<uint16_t>(argv[2]).value()};
  write_all(Fd(5), site.authority.certificate, "the certificate");
  for (;;) {
    Poller poller;
    poller.watch(3, POLLIN, [&] { take_connection(site, 3, be_server); });
    poller.watch(4, POLLIN, [&] { take_connection(site, 4, be_client); });
    poller.wait();
  }
}

}  // namespace
}  // namespace cordon::verify

int main(int argc, char** argv) {
  return cordon::helper_main("cordon-tls-decoy", [&] { return cordon::verify::run(argc, argv); });
}
