// Emulates the packet socket between the guest and the gateway over a channel that cannot pass
// descriptors. Each connection becomes two streams, and a new socket pair on the host's side.
#pragma once

#include <deque>
#include <memory>
#include <set>
#include <vector>

#include "protocol/streams.h"
#include "sys/packets.h"

namespace cordon::protocol {

class Bridge {
 public:
  enum class Side { guest, host };

  // `packets` is connected to this side's endpoint: the guest's network capture, or the gateway.
  Bridge(Channel& channel, Streams& streams, Fd packets, Side side);

  void watch(Poller& poller);
  void deliver(const message::Bridged& bridged);
  // Whether data that the workload has sent is still in transit.
  [[nodiscard]] bool is_busy() const;
  // Whether the channel closed in the middle of a connection.
  [[nodiscard]] bool has_lost_bytes() const { return !lost_->empty(); }

 private:
  void forward_to_channel();
  void flush_outbox();
  void attach_connection(uint32_t connection, Fd socket);

  Channel& channel_;
  Streams& streams_;
  Fd packets_;
  Port sent_;
  Port received_;
  uint32_t last_connection_ = 0;
  std::set<uint32_t> open_;
  std::deque<Packet> outbox_;
  // The sockets of connections that were cut off stay open, because closing one would look like a
  // normal EOF. The list is shared with the streams, which may outlive the bridge.
  std::shared_ptr<std::vector<Fd>> lost_ = std::make_shared<std::vector<Fd>>();
};

}  // namespace cordon::protocol
