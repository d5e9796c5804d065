#include "guest/dial.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <resolv.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "base/address.h"
#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "protocol/ssh_work.h"
#include "sys/copy_loop.h"
#include "sys/files.h"
#include "sys/local_socket.h"
#include "sys/signals.h"

namespace cordon::guest {
namespace {

std::vector<Address> addresses_in_hosts_file(const std::string& name) {
  std::string table = lower_case(try_read_file(kCurrentDirectory, "/etc/hosts").value_or(""));
  std::ranges::replace(table, '\t', ' ');
  std::vector<Address> found;
  for (const std::string_view line : split(table, '\n')) {
    const std::vector<std::string_view> words = split(line.substr(0, line.find('#')), ' ');
    if (std::ranges::count(words, name) == 0) continue;
    if (const std::optional<Address> address = parse_address(words[0])) found.push_back(*address);
  }
  return found;
}

// getaddrinfo would load the image's NSS modules into this static program. The guest's own DNS
// stub answers with one A record, which ends the packet.
std::vector<Address> addresses_to_dial(const std::string& host) {
  if (const std::optional<Address> address = parse_address(host)) return {*address};
  const std::string name = lower_case(host);
  if (name == "localhost") return {kLoopback4, kLoopback6};
  if (std::vector<Address> listed = addresses_in_hosts_file(name); !listed.empty()) return listed;
  std::array<unsigned char, NS_PACKETSZ> packet{};
  const int size = res_query(name.c_str(), ns_c_in, ns_t_a, packet.data(), packet.size());
  if (size < NS_HFIXEDSZ + NS_INADDRSZ || size > std::ssize(packet))
    fail("the sandbox cannot resolve {}; `cordon why {}` names the rule", host, host);
  const std::string number(packet.begin() + size - NS_INADDRSZ, packet.begin() + size);
  return {Address::v4(big_endian(number))};
}

Fd dial_port(const std::string& host, uint16_t port) {
  int error = 0;
  for (const Address address : addresses_to_dial(host)) {
    SocketAddress target({address, port});
    Fd connection(socket(target.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (connection && connect(connection.get(), target.get(), target.size) == 0) {
      const int on = 1;
      setsockopt(connection.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
      return connection;
    }
    if (error == 0) error = errno;
  }
  fail("cannot connect to {}:{}: {}", host, port, describe_errno(error));
}

Fd dial_socket(const std::string& path) {
  Fd connection = try_connect_in(open_file(kCurrentDirectory, std::string(parent_of(path)), O_PATH),
                                 std::string(base_name(path)));
  if (!connection) fail_errno("connect to {}", path);
  check(fcntl(connection.get(), F_SETFL, 0), "set up the connection");
  return connection;
}

}  // namespace

int dial_and_relay(const std::string& host, const std::string& port) {
  if (!Fd(socket(host.starts_with('/') ? AF_UNIX : AF_INET, SOCK_STREAM, 0)))
    return protocol::kDialHasNoSockets;
  const Fd connection = host.starts_with('/')
                            ? dial_socket(host)
                            : dial_port(host, parse_number<uint16_t>(port).value_or(0));
  set_ignored(SIGPIPE, true);
  write_all(STDOUT_FILENO, {&protocol::kDialConnected, 1}, "the answer");
  std::thread upstream([&] {
    copy_until_closed(STDIN_FILENO, connection);
    shutdown(connection.get(), SHUT_WR);
  });
  copy_until_closed(connection, STDOUT_FILENO);
  close(STDOUT_FILENO);
  upstream.join();
  return 0;
}

}  // namespace cordon::guest
