#include "protocol/bridge.h"

#include <sys/socket.h>

#include <algorithm>

#include "base/error.h"

namespace cordon::protocol {
namespace {

// Each connection can buffer up to kStreamWindow bytes in the supervisor's memory.
constexpr size_t kMaxConnections = 512;
constexpr uint32_t kLastNumber = UINT32_MAX / kStreamsPerCommand;

}  // namespace

Bridge::Bridge(Channel& channel, Streams& streams, Fd packets, Side side)
    : channel_(channel),
      streams_(streams),
      packets_(std::move(packets)),
      sent_(side == Side::guest ? Port::outward : Port::inward),
      received_(side == Side::guest ? Port::inward : Port::outward) {
  raise_descriptor_limit();
}

// Near the connection limit, the guest's side stops reading packets, so new connections wait.
void Bridge::watch(Poller& poller) {
  std::erase_if(open_, [this](uint32_t each) {
    return !streams_.is_sending(stream_id(each, sent_)) &&
           !streams_.is_receiving(stream_id(each, received_));
  });
  if (!packets_) return;
  if (!outbox_.empty()) poller.watch(packets_, POLLOUT, [this] { flush_outbox(); });
  if (received_ == Port::outward || open_.size() < kMaxConnections / 2)
    poller.watch(packets_, POLLIN, [this] { forward_to_channel(); });
}

void Bridge::forward_to_channel() {
  std::optional<Packet> packet =
      packets_ ? receive_packet(packets_, sent_ == Port::outward) : std::nullopt;
  if (!packet) return;
  if (packet->bytes.empty()) {
    packets_.close();
    return outbox_.clear();
  }
  if (!packet->descriptor) return channel_.send(message::Bridged{std::move(packet->bytes)});
  do {
    last_connection_ = last_connection_ % kLastNumber + 1;
  } while (open_.contains(last_connection_));
  channel_.send(message::Bridged{std::move(packet->bytes), last_connection_});
  attach_connection(last_connection_, std::move(packet->descriptor));
}

void Bridge::deliver(const message::Bridged& bridged) {
  const uint32_t connection = bridged.connection;
  if (bridged.bytes.empty() || bridged.bytes.size() > kMaxPacketSize || connection > kLastNumber)
    fail("a bridged packet is malformed");
  if (!packets_ || std::max(outbox_.size(), open_.size()) >= kMaxConnections) {
    if (connection == 0) return;
    channel_.send(message::Refuse{stream_id(connection, received_)});
    return channel_.send(message::End{stream_id(connection, sent_)});
  }
  Packet& packet = outbox_.emplace_back(Packet{bridged.bytes});
  if (connection != 0) {
    Fd own;
    std::tie(own, packet.descriptor) = make_socket_pair();
    attach_connection(connection, std::move(own));
  }
  flush_outbox();
}

void Bridge::flush_outbox() {
  while (!outbox_.empty() &&
         send_packet(packets_, outbox_.front().bytes, outbox_.front().descriptor) != EAGAIN)
    outbox_.pop_front();
}

void Bridge::attach_connection(uint32_t connection, Fd socket) {
  open_.insert(connection);
  set_nonblocking(socket);
  streams_.send_from(stream_id(connection, sent_), {duplicate(socket)});
  const auto close_half = [number = socket.get(), lost = lost_, &channel = channel_](
                              int error, uint64_t /*written*/) {
    if (error == ECONNRESET && channel.is_closed()) return lost->push_back(duplicate(number));
    shutdown(number, SHUT_WR);
  };
  streams_.receive_into(stream_id(connection, received_), {std::move(socket), close_half});
}

bool Bridge::is_busy() const {
  if (sent_ == Port::outward) return packets_ && has_packet(packets_);
  return !outbox_.empty() || std::ranges::any_of(open_, [this](uint32_t each) {
    return streams_.is_receiving(stream_id(each, received_));
  });
}

}  // namespace cordon::protocol
