// cordon-gateway: carries all of a sandbox's network traffic. Its setup and its sockets arrive as
// inherited descriptors.
#include <unistd.h>

#include <csignal>

#include "base/codec.h"
#include "gateway/confinement.h"
#include "gateway/gateway.h"
#include "sys/signals.h"

namespace cordon {
namespace {

int run(int argc, char** argv) {
  start_tls_library();
  if (argc == 2 && std::string_view(argv[1]) == kMakeAuthorityArgument) {
    write_all(kGatewaySetupFd, encoded(make_authority()), "the authority");
    return 0;
  }
  auto setup = decoded<GatewaySetup>(read_all(Fd(kGatewaySetupFd)), "the gateway's setup");
  const size_t max_descriptors = raise_descriptor_limit();
  set_ignored(SIGPIPE, true);
  prepare_loop();
  confine_gateway({setup.user, setup.group});
  Gateway gateway(setup, max_descriptors);
  gateway.start();
  run_loop();
  return 125;
}

}  // namespace
}  // namespace cordon

int main(int argc, char** argv) {
  try {
    return cordon::run(argc, argv);
  } catch (const std::exception&) {
    constexpr std::string_view kRefusal =
        "cordon-gateway is started by `cordon run`, not by hand\n";
    return write(STDERR_FILENO, kRefusal.data(), kRefusal.size()) < 0 ? 1 : 125;
  }
}
