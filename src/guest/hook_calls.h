// Takes the reports of an agent's hooks, and relays them over the channel. It decides nothing. See
// protocol/hooks.h.
#pragma once

#include <map>
#include <string>

#include "guest/call_fifo.h"
#include "protocol/channel.h"
#include "sys/poller.h"

namespace cordon::guest {

class HookCalls {
 public:
  HookCalls(const std::string& directory, protocol::Channel& channel);

  void watch(Poller& poller);
  // Lets that hook exit.
  void release(uint32_t number);

 private:
  void accept();

  protocol::Channel& channel_;
  CallFifo fifo_;
  std::map<uint32_t, Fd> waiting_;
  uint32_t last_number_ = 0;
};

}  // namespace cordon::guest
