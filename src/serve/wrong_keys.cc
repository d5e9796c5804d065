#include "serve/wrong_keys.h"

#include <sys/socket.h>

namespace cordon::serve {
namespace {

constexpr uint64_t kMaxWrongPerSecond = 30;
constexpr std::chrono::seconds kWrongKeyDelay(1);

Address peer_address(FdRef socket) {
  SocketAddress peer;
  if (getpeername(socket.get(), peer.get(), &peer.size) < 0) throw Hangup();
  return peer.endpoint().value_or(Endpoint()).address;
}

bool has_credentials(Exchange& exchange) {
  return !key_in(exchange).empty() || !exchange.header("x-access-token").empty() ||
         !exchange.header("e2b-traffic-access-token").empty() ||
         !exchange.parameter("signature").empty();
}

}  // namespace

// One IPv6 host can choose among all the addresses of its /64.
WrongKeys::Bucket& WrongKeys::bucket_of(const Address& peer) {
  const std::string network = std::to_string(peer.is_v4() ? peer.low : peer.high);
  return buckets_.at(std::hash<std::string>()(network) % buckets_.size());
}

void WrongKeys::await_turn(Exchange& exchange) {
  if (!has_credentials(exchange) || std::exchange(exchange.connection().may_authenticate, true))
    return;
  const Clock::time_point now = Clock::now();
  if (now > bucket_of(peer_address(exchange.socket())).limited_until.load()) return;
  // Only a hang-up ends this early, as when the server closes the connection to make room.
  Poller poller;
  poller.watch(exchange.socket(), 0, [] {});
  if (poller.wait(now + kWrongKeyDelay)) throw Hangup();
}

bool WrongKeys::count(Exchange& exchange) {
  exchange.connection().may_authenticate = false;
  const Address peer = peer_address(exchange.socket());
  Bucket& bucket = bucket_of(peer);
  if (bucket.rate.try_spend(kMaxWrongPerSecond)) return true;
  const Clock::time_point now = Clock::now();
  bucket.limited_until = now + kWrongKeyDelay;
  Clock::time_point silent_until = silent_until_;
  if (now > silent_until &&
      silent_until_.compare_exchange_strong(silent_until, now + std::chrono::minutes(1))) {
    notify_(fmt::format("warning: {} sends more than {} wrong keys or tokens a second", peer.text(),
                        kMaxWrongPerSecond));
  }
  return false;
}

}  // namespace cordon::serve
