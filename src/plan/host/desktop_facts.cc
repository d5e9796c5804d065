#include "plan/host/desktop_facts.h"

#include "base/path.h"
#include "base/text.h"
#include "sys/process.h"

namespace cordon::plan {
namespace {

// ncurses searches in this order. The system's own entries are visible anyway, unless the sandbox
// has another root.
std::string find_terminfo(const std::string& name, const Place& place, bool has_own_root) {
  if (name.empty() || name.find('/') != std::string::npos || name.starts_with('.')) return "";
  const std::string directories =
      fmt::format("{}:{}/.terminfo:{}:{}", environment_value("TERMINFO"), place.caller.home.path,
                  environment_value("TERMINFO_DIRS"),
                  has_own_root ? "/etc/terminfo:/lib/terminfo:/usr/share/terminfo" : "");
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
  facts.terminfo = find_terminfo(facts.terminal, place, policy.image || policy.backend);
  if (policy.network.effective_mode() != policy::NetworkMode::none) {
    facts.known_hosts =
        try_read_file(kCurrentDirectory, join(place.caller.home.path, ".ssh/known_hosts"))
            .value_or("");
  }
  return facts;
}

}  // namespace cordon::plan
