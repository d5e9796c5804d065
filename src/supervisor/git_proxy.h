// Starts a cordon-git process for each call from git inside, and logs what it does. The supervisor
// parses none of the call's bytes.
#pragma once

#include <list>
#include <optional>
#include <string>

#include "protocol/streams.h"
#include "supervisor/run_log.h"
#include "sys/helper.h"

namespace cordon::supervisor {

class GitProxy {
 public:
  // Tells the guest to take calls, if the plan grants any.
  GitProxy(const plan::Plan& plan, protocol::Channel& channel, protocol::Streams& streams,
           RunLog& log);
  GitProxy(const GitProxy&) = delete;
  GitProxy& operator=(const GitProxy&) = delete;
  ~GitProxy();

  void accept(const message::GitCall& call);
  void watch(Poller& poller);

 private:
  struct Call {
    Helper helper;
    Fd reports;
  };

  void start(protocol::StreamId id);
  void refuse(protocol::StreamId id, const std::string& reason);
  void receive_report(Call& call);

  const plan::Plan& plan_;
  protocol::Channel& channel_;
  protocol::Streams& streams_;
  RunLog& log_;
  std::list<Call> calls_;
  std::list<protocol::StreamId> open_;  // also those whose process has ended
  std::string scratch_;
  Fd scratch_lock_;
};

}  // namespace cordon::supervisor
