#include "base/codec.h"
#include "cli/commands.h"
#include "cli/listen.h"
#include "plan/host/facts.h"
#include "plan/host/place.h"
#include "policy/address_kind.h"
#include "protocol/page_call.h"
#include "sys/helper.h"
#include "sys/subprocess.h"

namespace cordon::cli {
namespace {

// Without a display, xdg-open would start a text browser.
std::string find_browser() {
  std::string name = environment_value("BROWSER");
  if (name.empty() &&
      !(environment_value("DISPLAY") + environment_value("WAYLAND_DISPLAY")).empty())
    name = "xdg-open";
  if (name.empty() || name.starts_with('/')) return name;
  return find_program(name, environment_value("PATH")).value_or("");
}

}  // namespace

int ui_command(const Arguments& arguments) {
  protocol::PageSettings settings{.endpoint = {kLoopback4}};
  bool stays_closed = false;
  Parser parser("ui [OPTIONS]",
                "Serves a web page on which you review and steer all of your sandboxes, and opens "
                "it.\nWhoever has the URL that it prints can apply and approve, until you end it.",
                "ui");
  parser.option("listen", "ADDR:PORT", "a loopback address (default: 127.0.0.1:26730)",
                [&](const std::string& text) {
                  settings.endpoint = parse_listen(text);
                  settings.has_port = true;
                  if (policy::kind_of(settings.endpoint.address) != policy::AddressKind::loopback)
                    fail("the page listens only on the loopback; from elsewhere, use `ssh -L`");
                });
  parser.flag("no-open", "only print the URL", stays_closed);
  parser.parse(arguments, 0);
  settings.program = read_link(kCurrentDirectory, "/proc/self/exe");
  settings.state_directory = plan::find_place(std::nullopt).state_directory.path;
  if (!stays_closed) settings.browser = find_browser();
  const Fd file = make_memory_file(encoded(settings));
  become_helper(plan::find_helper("cordon-ui"), {file.get()}, current_environment());
}

}  // namespace cordon::cli
