#include "plan/host/desktop_facts.h"

#include "base/path.h"
#include "base/text.h"
#include "sys/process.h"

namespace cordon::plan {
namespace {

std::string find_terminfo(const std::string& name, const std::string& directories) {
  if (name.empty() || name.find('/') != std::string::npos || name.starts_with('.')) return "";
  for (const std::string_view directory : split(directories, ':')) {
    if (!directory.starts_with('/')) continue;
    const std::string entry =
        try_read_file(kCurrentDirectory, fmt::format("{}/{}/{}", directory, name[0], name))
            .value_or("");
    // The magic numbers of term(5), so that a symlink cannot pass another file in.
    if (entry.starts_with("\x1a\x01") || entry.starts_with("\x1e\x02")) return entry;
  }
  return "";
}

}  // namespace

DesktopFacts gather_desktop_facts(const policy::Policy& policy, const Place& place) {
  DesktopFacts facts{environment_value("TERM")};
  // ncurses searches in this order.
  facts.terminfo = find_terminfo(
      facts.terminal, fmt::format("{}:{}/.terminfo:{}", environment_value("TERMINFO"),
                                  place.caller.home.path, environment_value("TERMINFO_DIRS")));
  if (facts.terminfo.empty() && (policy.image || policy.backend)) {
    facts.terminfo =
        find_terminfo(facts.terminal, "/etc/terminfo:/lib/terminfo:/usr/share/terminfo");
    facts.is_systems_terminfo = true;
  }
  if (policy.network.effective_mode() != policy::NetworkMode::none) {
    facts.known_hosts =
        try_read_file(kCurrentDirectory, join(place.caller.home.path, ".ssh/known_hosts"))
            .value_or("");
  }
  return facts;
}

}  // namespace cordon::plan
