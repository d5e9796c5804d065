// cordon-gateway: carries all of a sandbox's network traffic. Its setup and its sockets arrive as
// inherited descriptors.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/codec.h"
#include "base/text.h"
#include "gateway/confinement.h"
#include "gateway/gateway.h"
#include "gateway/token_seal.h"
#include "sys/debug_log.h"
#include "sys/helper.h"
#include "sys/signals.h"

namespace cordon::gateway {
namespace {

int run(int argc, char** argv) {
  if (fcntl(protocol::kGatewaySetupFd, F_GETFD) < 0)
    fail("cordon-gateway is started by `cordon run`, not by hand");
  start_tls_library();
  if (argc == 3 && std::string_view(argv[1]) == protocol::kMakeAuthorityArgument) {
    std::vector<protocol::Authority> made(parse_number<uint8_t>(argv[2]).value_or(1));
    std::ranges::generate(made, make_authority);
    write_all(protocol::kGatewaySetupFd, encoded(made), "the authority");
    return 0;
  }
  if (argc == 2 && std::string_view(argv[1]) == protocol::kSealArgument) {
    const auto input =
        decoded<std::vector<std::string>>(read_all(protocol::kGatewaySetupFd), "the login");
    write_all(protocol::kGatewayGuestFd, TokenSeal(input.at(0)).seal_stored(input.at(1)),
              "the login");
    return 0;
  }
  auto setup = decoded<protocol::GatewaySetup>(read_all(Fd(protocol::kGatewaySetupFd)),
                                               "the gateway's setup");
  const size_t max_descriptors = raise_descriptor_limit();
  set_ignored(SIGPIPE, true);
  prepare_loop();
  confine_gateway({setup.user, setup.group});
  for (const std::string& value : setup.secret_values) conceal_from_debug_log(value);
  debug("confined, with room for {} descriptors", max_descriptors);
  Gateway gateway(setup, max_descriptors);
  gateway.start();
  run_loop();
  fail("the event loop has nothing left to wait for");
}

}  // namespace
}  // namespace cordon::gateway

int main(int argc, char** argv) {
  return cordon::helper_main("cordon-gateway", [&] { return cordon::gateway::run(argc, argv); });
}
