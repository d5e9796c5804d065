#include "guest/relay.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "protocol/messages.h"
#include "sys/files.h"
#include "sys/local_socket.h"
#include "sys/packets.h"
#include "sys/poller.h"

namespace cordon::guest {

RelayConnection connect_to_relay() {
  close_other_fds({});
  RelayConnection relay;
  const Clock::time_point deadline = Clock::now() + std::chrono::minutes(10);
  while (!(relay.control = try_connect_abstract(protocol::kRelaySocket))) {
    if (Clock::now() > deadline) fail_errno("reach Cordon's remote agent");
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  Fd peer_end;
  std::tie(relay.channel, peer_end) = make_socket_pair();
  if (send_packet(relay.control, "channel", peer_end) != 0 ||
      send_packet(relay.control, "root", open_file(kCurrentDirectory, "/", O_PATH)) != 0)
    fail("Cordon's remote agent has gone");
  return relay;
}

std::vector<std::string> image_variables() {
  constexpr std::array kAdded = {"KUBERNETES_", "HOSTNAME=", "OLDPWD=", "SHLVL=", "_="};
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto begins_it = [&](const char* start) {
      return std::string_view(*entry).starts_with(start);
    };
    if (std::ranges::none_of(kAdded, begins_it) && !lower_case(*entry).ends_with("_proxy="))
      variables.emplace_back(*entry);
  }
  return variables;
}

}  // namespace cordon::guest
