#include "workspace/git/forced_refs.h"

#include "base/error.h"
#include "workspace/git/objects.h"
#include "workspace/git/refs.h"

namespace cordon::workspace {
namespace {

bool is_branch_or_head(const RefChange& ref) {
  return ref.name == "HEAD" || is_within(ref.name, "refs/heads");
}

}  // namespace

bool would_drop_host_value(const RefChange& ref) {
  if (ref.conflict == Conflict::none || ref.before.empty()) return false;
  // The branch that HEAD names is unaffected.
  if (ref.name == "HEAD" && !is_object_id(ref.before)) return false;
  const bool is_fast_forward = is_branch_or_head(ref) && ref.depends_on.contains(ref.before);
  return !is_fast_forward;
}

bool is_log_of(const Change& change, const RefChange& ref) {
  return change.tree == ref.tree && change.path == join(join(ref.directory, "logs"), ref.name);
}

std::optional<RefChange> side_branch_for(const RefChange& ref, const StagedTree& tree) {
  if (!is_branch_or_head(ref) || !is_object_id(ref.after)) return std::nullopt;
  RefChange side{
      .tree = ref.tree,
      .directory = common_directory_of(ref.directory),
      .name = fmt::format("{}-cordon-{}", ref.name == "HEAD" ? "refs/heads/detached" : ref.name,
                          ref.after.substr(0, 10)),
      .after = ref.after,
      .depends_on = ref.depends_on,
      .commits = ref.commits};
  TreeReader host(tree.host());
  const Refs present([&](const std::string& name, size_t limit) {
    return host.read(join(side.directory, name), limit);
  });
  return present.value_of(side.name) == "" ? std::optional(std::move(side)) : std::nullopt;
}

}  // namespace cordon::workspace
