// The process that stands for a sandbox on another machine. It carries the channel, sends the
// files, and fetches the changes as the run goes and at its end, even if the supervisor is killed.
#pragma once

#include "remote/far_messages.h"

namespace cordon {

namespace news {

// The link is gone, or the far side broke its rules.
struct Lost {
  std::string reason;
  static auto fields(auto& self) { return std::tie(self.reason); }
};

struct Fetched {
  bool is_last = false;
  uint64_t left_out = 0;
  static auto fields(auto& self) { return std::tie(self.is_last, self.left_out); }
};

}  // namespace news

// From the courier to the supervisor, one a packet.
using CourierNews =
    std::variant<far::Delivered, far::Running, Mishap, news::Lost, news::Fetched, TransferCounts>;

// Makes it give up the last fetch.
inline constexpr int kCourierAbortSignal = SIGUSR1;

struct Courier {
  Process process;  // ending it ends the sandbox, and waits for the last fetch
  Fd channel;
  Fd news;
};

Courier start_courier(const Plan& plan, const far::Orders& orders, Fd link, const Herald& herald);

// In both, `sandbox` is its folder, and nothing happens if it has no courier.
// Returns once the changes up to now have been fetched, or cannot be.
void fetch_now(FdRef sandbox);
void await_courier(FdRef sandbox);

}  // namespace cordon
