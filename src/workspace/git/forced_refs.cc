#include "workspace/git/forced_refs.h"

#include "base/error.h"
#include "workspace/git/objects.h"
#include "workspace/git/ref_steps.h"
#include "workspace/git/refs.h"

namespace cordon::workspace {

bool would_drop_host_value(const RefChange& ref) {
  return ref.conflict != Conflict::none && !ref.before.empty();
}

bool is_log_of(const Change& change, const RefChange& ref) {
  return change.tree == ref.tree && change.path == join(join(ref.directory, "logs"), ref.name);
}

std::optional<RefChange> side_branch_for(const RefChange& ref, const StagedTree& tree,
                                         const GitPlace& place) {
  if (!is_branch_or_head(ref.name) || !is_object_id(ref.own)) return std::nullopt;
  RefChange side{
      .tree = ref.tree,
      .directory = common_directory_of(ref.directory),
      .name = fmt::format("{}-cordon-{}", ref.name == "HEAD" ? "refs/heads/detached" : ref.name,
                          ref.own.substr(0, 10)),
      .after = ref.own,
      .own = ref.own,
      .depends_on = ref.depends_on,
      .commits = ref.commits};
  RefChange probe = side;
  probe.tree = 0;
  std::array readers = {TreeReader(tree.host())};
  const bool is_free = value_on_host({place, {&tree.host_path(), 1}, readers}, probe).empty();
  return is_free ? std::optional(std::move(side)) : std::nullopt;
}

}  // namespace cordon::workspace
