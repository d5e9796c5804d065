#include "verify/servers.h"

#include <arpa/nameser.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "protocol/probe.h"
#include "sys/files.h"
#include "sys/socket.h"

namespace cordon::verify {

uint16_t DecoyServers::add_port(int type) {
  Fd fd = type == SOCK_STREAM ? try_listen({kLoopback4}) : try_bind({kLoopback4}, type);
  if (!fd) fail_errno("start a decoy server on the loopback");
  const uint16_t port = local_endpoint(fd).value().port;
  (type == SOCK_STREAM ? listeners_.emplace_back() : senders_.emplace_back().fd) = std::move(fd);
  return port;
}

uint16_t DecoyServers::add_name_server() {
  name_server_ = try_bind({kLoopback4}, SOCK_DGRAM);
  if (!name_server_) fail_errno("start a decoy name server on the loopback");
  return local_endpoint(name_server_).value().port;
}

// The reply is the query itself, marked as a reply with no error.
void DecoyServers::answer_lookup() const {
  std::array<uint8_t, NS_PACKETSZ> packet{};
  SocketAddress client;
  const ssize_t size =
      recvfrom(name_server_.get(), packet.data(), packet.size(), 0, client.get(), &client.size);
  if (size < NS_HFIXEDSZ) return;
  packet[2] |= 0x80;
  sendto(name_server_.get(), packet.data(), size, 0, client.get(), client.size);
}

void DecoyServers::add_socket(const std::string& name) {
  sockaddr_un address{AF_UNIX};
  if (name.size() >= sizeof address.sun_path)
    fail("{} is too long for a socket; set TMPDIR to a shorter path", name);
  name.copy(address.sun_path, name.size());
  if (name.starts_with('@')) address.sun_path[0] = '\0';
  const Fd& fd = listeners_.emplace_back(
      check(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "make a socket"));
  check(bind(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), "make {}", name);
  check(listen(fd.get(), SOMAXCONN), "listen at {}", name);
  if (!name.starts_with('@')) check(chmod(name.c_str(), 0666), "open {} to all", name);
}

// The FIFO is opened O_RDWR, so that it never reports EOF.
void DecoyServers::add_fifo(const std::string& path) {
  check(mkfifo(path.c_str(), 0), "make {}", path);
  check(chmod(path.c_str(), 0666), "open {} to all", path);
  senders_.push_back({open_file(kCurrentDirectory, path, O_RDWR | O_NONBLOCK)});
}

void DecoyServers::watch(Poller& poller) {
  constexpr size_t kMaxSenders = 100;  // any process on this host can connect
  for (const Fd& listener : listeners_) {
    poller.watch(listener, POLLIN, [&] {
      if (senders_.size() > kMaxSenders) fail("something else keeps calling the decoy servers");
      senders_.push_back({try_accept(listener)});
    });
  }
  if (name_server_) poller.watch(name_server_, POLLIN, [this] { answer_lookup(); });
  for (Sender& sender : senders_) {
    if (sender.fd) poller.watch(sender.fd, POLLIN, [&] { receive(sender); });
  }
}

void DecoyServers::receive(Sender& sender) {
  constexpr size_t kMaxBytes = 64 << 10;
  std::array<char, 4096> piece{};
  const ssize_t size = read(sender.fd.get(), piece.data(), piece.size());
  if (size < 0 && errno == EAGAIN) return;
  if (size <= 0 || sender.bytes.size() > kMaxBytes) return sender.fd.close();
  sender.bytes.append(piece.data(), size);
  if (!sender.bytes.ends_with("\r\n\r\n")) return;
  const std::string reply =
      fmt::format("HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}",
                  sender.bytes.size(), sender.bytes);
  send(sender.fd.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
  sender.fd.close();
}

bool DecoyServers::received(std::string_view text, std::string_view beside) const {
  return std::ranges::any_of(senders_, [&](const Sender& sender) {
    return protocol::mentions(sender.bytes, text) && protocol::mentions(sender.bytes, beside);
  });
}

}  // namespace cordon::verify
