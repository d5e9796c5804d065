#include "guest/relay.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "protocol/messages.h"
#include "base/error.h"
#include "sys/files.h"
#include "sys/local_socket.h"
#include "sys/packets.h"
#include "sys/poller.h"
#include "base/text.h"

namespace cordon {

RelayCall call_relay() {
  close_other_fds({});
  RelayCall relay;
  const Clock::time_point deadline = Clock::now() + std::chrono::minutes(10);
  while (!(relay.call = try_connect_abstract(kRelaySocket))) {
    if (Clock::now() > deadline) fail_errno("reach Cordon's remote agent");
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  Fd far;
  std::tie(relay.channel, far) = make_socket_pair();
  if (send_packet(relay.call, "channel", far) != 0 ||
      send_packet(relay.call, "root", open_file(kCurrentFolder, "/", O_PATH)) != 0)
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

}  // namespace cordon
