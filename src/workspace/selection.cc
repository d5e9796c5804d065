#include "workspace/selection.h"

#include <algorithm>

#include "base/path.h"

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

}  // namespace cordon::workspace
