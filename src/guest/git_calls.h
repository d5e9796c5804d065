// Takes the calls that programs inside make to the git proxy, and relays them over the channel. It
// decides nothing. See protocol/git_proxy.h.
#pragma once

#include <string>
#include <vector>

#include "guest/call_fifo.h"
#include "protocol/streams.h"

namespace cordon::guest {

class GitCalls {
 public:
  GitCalls(const std::string& directory, protocol::Channel& channel, protocol::Streams& streams);

  void watch(Poller& poller);
  // Call once the callers have died. A FIFO that one never opened would not report that.
  void abandon();

 private:
  void accept();

  protocol::Channel& channel_;
  protocol::Streams& streams_;
  CallFifo fifo_;
  std::vector<protocol::StreamId> requests_;
  uint32_t last_number_ = 0;
};

}  // namespace cordon::guest
