#include "plan/host/container_engine_facts.h"

namespace cordon::plan {

ContainerEngineFacts gather_container_engine_facts(const Place& place) {
  ContainerEngineFacts facts{resolve_path("/etc/docker")};
  // A symlink could lead to the directory above, which has the user's logins.
  ResolvedPath plugins = resolve_path(join(place.caller.home.path, ".docker/cli-plugins"));
  if (plugins.links.empty() && !is_untrusted(plugins.path, place))
    facts.plugins = std::move(plugins);
  return facts;
}

}  // namespace cordon::plan
