// cordon-serve: the HTTP server. `cordon serve` execs this program.
#include <malloc.h>
#include <unistd.h>

#include "base/text.h"
#include "serve/router.h"
#include "sys/debug_log.h"
#include "sys/helper.h"

namespace cordon::serve {
namespace {

void print_error(const std::string& line) {
  const std::string text = fmt::format("cordon: {}\n", printable(line));
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
}

[[noreturn]] void serve(const std::vector<std::string>& argv) {
  if (argv.size() != 3) fail("cordon-serve is started by `cordon serve`, not by hand");
  const auto settings =
      decoded<protocol::ServiceSettings>(read_all(inherited_fd(argv[0])), "the settings");
  const workspace::Notify notify = [&](const std::string& line) {
    if (!settings.is_quiet) print_error(line);
  };
  set_ignored(SIGPIPE, true);
  SignalQueue signals({SIGHUP, SIGINT, SIGTERM});
  raise_descriptor_limit();
  const gateway::Owned<SSL_CTX> tls =
      settings.certificate.empty() ? nullptr
                                   : load_server_tls(settings.certificate, settings.private_key);
  const client::ForkServer fork_server(inherited_fd(argv[2]), settings.state_directory);
  Router router(settings, fork_server, notify);
  write_all(STDOUT_FILENO, settings.greeting, "the address");
  Server server(inherited_fd(argv[1]), tls.get(), router, notify);
  server.serve(signals);
  _exit(0);  // skips destructors, as the commands' threads are still running
}

}  // namespace
}  // namespace cordon::serve

int main(int argc, char** argv) {
  try {
    mallopt(M_ARENA_MAX, 2);  // each extra malloc arena would retain its own peak
    cordon::set_debug_name("cordon-serve");
    cordon::inherit_debug_log();
    cordon::serve::serve({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    cordon::serve::print_error(error.what());
    return cordon::protocol::kExitError;
  }
}
