#include "plan/tool_view.h"

#include <algorithm>

#include "base/error.h"

namespace cordon::plan {

void add_tools(const policy::Policy& /*policy*/, const Facts& facts, MountTree& tree) {
  if (tree.plan().backend.traits.is_remote()) return;
  tree.add_links(facts.toolchains.links);
  const std::optional<Link>& link = facts.toolchains.distrusted;
  const auto shows_it = [&](const ResolvedPath& path) {
    return link && is_within(link->target, path.path);
  };
  if (link && std::ranges::none_of(facts.read_only, shows_it)) {
    tree.plan().notices.push_back(fmt::format(
        "the link {} is not followed, as a sandbox may have made it; if you did, show its target "
        "with --ro",
        link->path));
  }
  for (const ResolvedPath& path : facts.toolchains.paths)
    tree.add_host(Mount::Kind::host, path, kToolchainMount);
}

}  // namespace cordon::plan
