#include "serve/wrong_keys.h"

#include <sys/socket.h>

namespace cordon::serve {
namespace {

constexpr uint64_t kMaxWrongPerSecond = 30;

Address peer_address(FdRef socket) {
  SocketAddress peer;
  if (getpeername(socket.get(), peer.get(), &peer.size) < 0) throw Hangup();
  return peer.endpoint().value_or(Endpoint()).address;
}

}  // namespace

bool WrongKeys::admit(const Exchange& exchange) {
  const Address peer = peer_address(exchange.socket());
  // One IPv6 host can choose among all the addresses of its /64.
  const std::string network = std::to_string(peer.is_v4() ? peer.low : peer.high);
  if (rates_.at(std::hash<std::string>()(network) % rates_.size()).try_spend(kMaxWrongPerSecond))
    return true;
  const Clock::time_point now = Clock::now();
  if (now > silent_until_.load()) {
    silent_until_ = now + std::chrono::minutes(1);
    notify_(fmt::format("warning: {} sends more than {} wrong keys or tokens a second", peer.text(),
                        kMaxWrongPerSecond));
  }
  // The wait ends early if the server closes the connection to make room.
  Poller poller;
  poller.watch(exchange.socket(), 0, [] {});
  poller.wait(now + std::chrono::seconds(1));
  return false;
}

}  // namespace cordon::serve
