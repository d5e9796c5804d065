// Stands in for the packet socket between the guest and the gateway, on a channel that passes no
// descriptors. Each connection becomes two streams, and on the host's side a new pair of sockets.
#pragma once

#include <deque>
#include <memory>
#include <set>
#include <vector>

#include "protocol/streams.h"
#include "sys/packets.h"

namespace cordon {

class Bridge {
 public:
  enum class Side { guest, host };

  // `packets` leads to this side's end: the guest's capture, or the gateway.
  Bridge(Channel& channel, Streams& streams, Fd packets, Side side);

  void watch(Poller& poller);
  void deliver(const message::Bridged& bridged);
  // Whether something that has left the workload is still on its way.
  [[nodiscard]] bool is_busy() const;
  // Whether the channel closed in the middle of a connection.
  [[nodiscard]] bool has_lost_bytes() const { return !lost_->empty(); }

 private:
  void carry();
  void pass_on();
  void link(uint32_t connection, Fd socket);

  Channel& channel_;
  Streams& streams_;
  Fd packets_;
  Port sent_;
  Port received_;
  uint32_t last_connection_ = 0;
  std::set<uint32_t> open_;
  std::deque<Packet> outbox_;
  // The sockets of such connections stay open, as closing one would look like an orderly end.
  // Shared with the streams, which may outlive the bridge.
  std::shared_ptr<std::vector<Fd>> lost_ = std::make_shared<std::vector<Fd>>();
};

}  // namespace cordon
