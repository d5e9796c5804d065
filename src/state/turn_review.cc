// Turns: their diffs, and the rollback to the state before one.
#include <memory>

#include "state/git_marks.h"
#include "state/turns.h"

namespace cordon::state {
namespace {

constexpr std::string_view kUnsavedText = "(Cordon has not kept this version)\n";
constexpr uint64_t kMaxBaseBytesInMemory = 256 << 20;

}  // namespace

Fd Turns::open_version(const workspace::Stamp& stamp) {
  if (const auto base = bases_.find(stamp); base != bases_.end())
    return make_memory_file(base->second);
  return states_.contents().has(stamp) ? states_.contents().open(stamp)
                                       : make_memory_file(kUnsavedText);
}

workspace::Stamp Turns::shown_stamp(const workspace::Stamp& stamp) {
  if (!stamp.exists() || bases_.contains(stamp) || states_.contents().has(stamp)) return stamp;
  return workspace::stamp_of_content(stamp.mode, kUnsavedText);
}

TurnState Turns::state_before(TurnNumber number) const {
  std::optional<TurnState> state = states_.load(find_saved(number).before);
  if (!state || state->trees.empty())
    fail("the checkpoint of the turn {} is damaged", number.text());
  return std::move(*state);
}

TurnDiff Turns::changes_of(TurnNumber number) {
  using Versions = std::map<std::string, std::pair<workspace::Stamp, workspace::Stamp>>;
  const auto versions = std::make_shared<Versions>();
  TurnDiff diff{
      {},
      [=, this](const std::string& path) { return open_version(versions->at(path).first); },
      [=, this](const std::string& path) { return open_version(versions->at(path).second); }};
  for (const auto& [path, before, after] : read_steps(find_saved(number).number)) {
    diff.set.changes.push_back({path, shown_stamp(before), shown_stamp(after)});
    (*versions)[path] = {before, after};
  }
  return diff;
}

TurnDiff Turns::changes_since(TurnNumber number, const workspace::StagedTree& tree) {
  const auto versions = std::make_shared<std::map<std::string, workspace::Stamp>>();
  TurnDiff diff{{},
                [=, this](const std::string& path) { return open_version(versions->at(path)); }};
  const workspace::Steps steps = workspace::find_steps(
      tree, state_before(number).trees.front(), workspace::list_own_changes(tree), false,
      kMaxBaseBytesInMemory, [this](const workspace::Stamp& stamp, std::string content) {
        bases_[stamp] = std::move(content);
      });
  workspace::TreeReader own = tree.reader();
  const workspace::PathSet hidden = tree.hidden();
  for (const auto& [path, before, after] : steps.files) {
    // Until the next start, a stopped sandbox lacks a file that it has given back to the host.
    if (is_within_any(path, hidden) ||
        (!after.exists() && tree.manifest().at(path).has(workspace::ManifestEntry::wanted) &&
         workspace::TreeReader(tree.host()).stat(path)))
      continue;
    if (before.mode == after.mode && before.size == after.size &&
        workspace::same_bytes(open_version(before), own.open(path)))
      continue;
    diff.set.changes.push_back({path, shown_stamp(before), after});
    (*versions)[path] = before;
  }
  return diff;
}

// A running sandbox must not get files that its start hides, nor lose git's objects.
void Turns::check_fits(TurnNumber number, const SandboxDirectory& target, Trees trees) const {
  const TurnState then = state_before(number);
  if (trees.empty())
    fail("the sandbox {} has no files to roll back yet; start it first", target.name().text());
  if (then.options_of(trees) != then.options)
    fail(
        "the turn {} is from a start with another --show, backend or project directory; `cordon "
        "diff --since` still shows it",
        number.text());
  if (trees.front().is_live() && !then.git_marks.empty() &&
      then.git_marks != try_read_file(target.fd(), kMarksFile))
    fail("the turn {} is from a start that hid other files; stop the sandbox to roll back to it",
         number.text());
}

RolledBack Turns::roll_back(TurnNumber number, const SandboxDirectory& target, Trees trees) {
  const TurnState then = state_before(number);
  // The restored indexes have these marks, which the next settling takes out.
  if (!then.git_marks.empty()) replace_file(target.fd(), kMarksFile, then.git_marks);
  RolledBack result;
  for (size_t index = 0; index < trees.size(); ++index) {
    const workspace::StagedTree& tree = trees[index];
    const workspace::Returned done =
        workspace::return_to(tree, then.trees.at(index),
                             states_.open_bases(find(number).before, index), states_.contents());
    for (const std::string& path : done.written)
      result.written.push_back(join(tree.host_path(), path));
    for (const std::string& path : done.in_use) result.in_use.push_back(tree.shown_path(path));
    for (const std::string& path : done.unsaved) result.unsaved.push_back(tree.shown_path(path));
    for (const std::string& path : done.ignored) result.ignored.push_back(path + "/");
  }
  return result;
}

}  // namespace cordon::state
