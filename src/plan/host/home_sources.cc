#include "plan/host/home_sources.h"

#include "sys/process.h"

namespace cordon::plan {

std::string host_path_of(const std::string& path, const policy::AgentPolicy& agent,
                         const Place& place) {
  const std::string& home = place.caller.home.path;
  for (const policy::Relocation& each : agent.relocations) {
    const std::string directory = environment_value(each.variable.c_str());
    if (directory.starts_with('/') && is_within(path, each.path))
      return normalize(rebase_path(path, each.path, directory + each.suffix));
  }
  if (is_within(path, ".config")) return rebase_path(path, ".config", settings_home(home));
  return join(home, path);
}

std::optional<std::string> import_obstacle(const ResolvedPath& source, const Place& place) {
  if (is_within(source.path, place.state_directory.path)) return "it is in Cordon's state";
  if (std::optional<std::string> reason = exposure(source.path, place)) return reason;
  try {
    check_no_symlink_escape("--import", source, place);
  } catch (const Error&) {
    return "it is behind a link that a cloned repository or a sandbox may have made";
  }
  return std::nullopt;
}

}  // namespace cordon::plan
