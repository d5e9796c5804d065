// cordon-ui: the server of the web page. `cordon ui` execs this program.
#include <malloc.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <thread>

#include "base/codec.h"
#include "base/text.h"
#include "protocol/outcome.h"
#include "protocol/page_port.h"
#include "sys/debug_log.h"
#include "sys/helper.h"
#include "ui/listener.h"
#include "ui/page_router.h"

namespace cordon::ui {
namespace {

void print_error(const std::string& line) {
  const std::string text = fmt::format("cordon: {}\n", printable(line));
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
}

// The program may be the browser itself, which stays after the server has ended.
void open_browser(const std::string& program, const std::string& url) {
  std::thread([program, url] {
    const ProgramResult result = run_program({.argv = {program, url},
                                              .environment = current_environment(),
                                              .has_private_arguments = true});
    if (result.status != 0)
      print_error(
          fmt::format("{} {}; open the URL yourself", program, describe_status(result.status)));
  }).detach();
}

[[noreturn]] void serve_page(const std::vector<std::string>& argv) {
  if (argv.size() != 1) fail("cordon-ui is started by `cordon ui`, not by hand");
  const auto settings =
      decoded<protocol::PageSettings>(read_all(inherited_fd(argv[0])), "the settings");
  check(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0), "keep the token out of core dumps");
  set_ignored(SIGPIPE, true);
  SignalQueue signals({SIGHUP, SIGINT, SIGTERM});
  raise_descriptor_limit();
  Fd listener = listen_for_page(settings);
  const Endpoint endpoint = local_endpoint(listener).value();
  Access access(endpoint);
  PageRouter router(settings, access);
  if (!protocol::is_reserved_for_page(endpoint.port)) {
    print_error(fmt::format(
        "warning: only the ports {} to {} are kept from sandboxes; never publish one on {}",
        protocol::kFirstPagePort, protocol::kLastPagePort, endpoint.port));
  }
  write_all(STDOUT_FILENO, access.url() + "\n", "the URL");
  if (!settings.browser.empty()) open_browser(settings.browser, access.make_one_time_url());
  const workspace::Notify notify = print_error;
  serve::Server server(std::move(listener), nullptr, router, notify);
  server.serve(signals);
  _exit(0);  // skips destructors, as threads may still be running
}

}  // namespace
}  // namespace cordon::ui

int main(int argc, char** argv) {
  try {
    mallopt(M_ARENA_MAX, 2);  // each extra malloc arena would retain its own peak
    cordon::set_debug_name("cordon-ui");
    cordon::inherit_debug_log();
    cordon::ui::serve_page({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    cordon::ui::print_error(error.what());
    return cordon::protocol::kExitError;
  }
}
