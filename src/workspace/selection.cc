#include "workspace/selection.h"

#include <algorithm>

#include "base/path.h"
#include "workspace/change_set.h"
#include "workspace/databases.h"

namespace cordon::workspace {
namespace {

constexpr size_t kNone = SIZE_MAX;

// For each change, the index of the nearest enclosing directory that is added or deleted, or kNone.
std::vector<size_t> find_parents(std::span<const Change> changes) {
  std::vector<size_t> parents;
  std::vector<size_t> open;
  for (const Change& change : changes) {
    while (!open.empty() && (changes[open.back()].tree != change.tree ||
                             !is_within(change.path, changes[open.back()].path))) {
      open.pop_back();
    }
    parents.push_back(open.empty() ? kNone : open.back());
    if (change.before.is_directory() != change.after.is_directory())
      open.push_back(parents.size() - 1);
  }
  return parents;
}

}  // namespace

std::vector<Choice> select_changes(std::span<const Change> changes,
                                   const std::function<bool(size_t index)>& wanted, bool risky) {
  const std::vector<size_t> parents = find_parents(changes);
  std::vector<Choice> choices(changes.size(), Choice::left);
  std::vector<bool> barred(changes.size());
  for (size_t index = 0; index < changes.size(); ++index) {
    const bool parent_barred = parents[index] != kNone && barred[parents[index]];
    barred[index] = (!risky && !changes[index].risk.empty()) || parent_barred;
    if (wanted(index)) choices[index] = barred[index] ? Choice::held : Choice::taken;
  }
  for (size_t index = changes.size(); index-- > 0;) {
    if (parents[index] == kNone) continue;
    Choice& parent = choices[parents[index]];
    if (changes[index].after.exists()) {
      if (choices[index] == Choice::taken) parent = Choice::taken;
    } else if (choices[index] != Choice::taken && parent == Choice::taken) {
      parent = choices[index];
    }
  }
  return choices;
}

std::vector<Dependency> find_dependencies(std::span<const Change> changes, Action action) {
  std::vector<Dependency> found;
  const auto is_listed = [&](size_t index) {
    return !is_git_internal(changes[index]) && is_worth_listing(changes, index);
  };
  const auto tie_to = [&](size_t index, const std::string& path) {
    const uint8_t tree = changes[index].tree;
    const auto other = std::ranges::partition_point(changes, [&](const Change& each) {
      return each.tree != tree ? each.tree < tree : PathOrder()(each.path, path);
    });
    const auto at = static_cast<size_t>(other - changes.begin());
    if (other == changes.end() || other->tree != tree || other->path != path || at == index ||
        !is_listed(at))
      return;
    found.push_back({index, at});
    found.push_back({at, index});
  };
  for (size_t index = 0; index < changes.size(); ++index) {
    const Change& change = changes[index];
    if (!is_listed(index)) continue;
    if (change.merge && !change.merge->partner.empty()) tie_to(index, change.merge->partner);
    if (change.is_database) {
      for (const std::string_view suffix : kDatabaseSuffixes)
        tie_to(index, std::string(database_of(change.path)).append(suffix));
    }
    if (!change.before.exists() || !change.after.exists() ||
        change.before.is_directory() == change.after.is_directory())
      continue;
    const bool makes_directory = change.after.is_directory() == (action == Action::apply);
    for (size_t inner = index + 1, end = end_of_subtree(changes, index); inner < end; ++inner) {
      if (is_listed(inner))
        found.push_back(makes_directory ? Dependency{inner, index} : Dependency{index, inner});
    }
  }
  return found;
}

}  // namespace cordon::workspace
