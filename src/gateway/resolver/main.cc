// cordon-resolver: resolves names for the gateway with getaddrinfo, like any host program. That
// needs libc's configuration files and NSS modules, which neither the static supervisor nor the
// confined gateway can load.
#include <netdb.h>
#include <poll.h>
#include <resolv.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <semaphore>
#include <thread>

#include "base/codec.h"
#include "base/text.h"
#include "policy/host.h"
#include "protocol/tunnels.h"
#include "sys/debug_log.h"
#include "sys/helper.h"
#include "sys/packets.h"

namespace cordon::gateway {
namespace {

constexpr int kGatewayFd = 3;
constexpr size_t kMaxAddresses = 16;
constexpr ptrdiff_t kMaxConcurrentLookups = 64;

protocol::Resolved resolve(const protocol::Query& query) {
  const std::string& name = query.name;
  // Turn search domains off; `_res` is per thread. Other NSS modules, apart from nscd, expand only
  // names without a dot, so those names are refused.
  if (!query.may_search && (name.find('.') == std::string::npos || res_init() != 0))
    return {name, {}, "DNS search domains apply only to a name that a rule gives exactly"};
  if (!query.may_search) _res.options &= ~(RES_DNSRCH | RES_DEFNAMES);
  protocol::Resolved answer{name};
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int error = policy::normal_name(name) == name
                        ? getaddrinfo(name.c_str(), nullptr, &hints, &first)
                        : EAI_NONAME;
  if (error != 0) return {name, {}, gai_strerror(error)};
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
    const std::optional<Endpoint> found = endpoint_of(each->ai_addr);
    if (!found || std::ranges::count(answer.addresses, found->address) > 0) continue;
    if (answer.addresses.size() < kMaxAddresses) answer.addresses.push_back(found->address);
  }
  return answer;
}

// Each lookup gets a thread, so that one slow name does not delay the others.
[[noreturn]] void serve() {
  std::counting_semaphore<kMaxConcurrentLookups> room(kMaxConcurrentLookups);
  for (;;) {
    pollfd gateway{kGatewayFd, POLLIN, 0};
    poll(&gateway, 1, -1);
    std::optional<Packet> packet = receive_packet(kGatewayFd);
    if (!packet) continue;
    if (packet->bytes.empty()) _exit(0);
    room.acquire();
    std::thread([&room, query = decoded<protocol::Query>(packet->bytes, "a query")] {
      const protocol::Resolved resolved = resolve(query);
      debug(
          "{}: {}", query.name,
          resolved.error.empty() ? count_of(resolved.addresses.size(), "result") : resolved.error);
      const std::string answer = encoded(resolved);
      send(kGatewayFd, answer.data(), answer.size(), MSG_NOSIGNAL);
      room.release();
    }).detach();
  }
}

}  // namespace
}  // namespace cordon::gateway

int main() {
  return cordon::helper_main("cordon-resolver", []() -> int { cordon::gateway::serve(); });
}
