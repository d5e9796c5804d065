// Turns: their diffs, and the rollback to the state before one.
#include <algorithm>
#include <memory>

#include "state/git_marks.h"
#include "state/optional_record.h"
#include "state/turns.h"
#include "sys/debug_log.h"

namespace cordon::state {
namespace {

constexpr std::string_view kUnsavedText = "(Cordon has not kept this version)\n";
constexpr uint64_t kMaxBaseBytesInMemory = 256 << 20;

constexpr const char* kAppliedFile = "turns/applied";

// Oldest first.
struct StoredApplies {
  static constexpr uint8_t kVersion = 1;
  struct Entry {
    uint32_t turn = 0;  // the last that had begun
    uint32_t tree = 0;
    std::string path;
    workspace::AppliedPath applied;
    static auto fields(auto& self) {
      return std::tie(self.turn, self.tree, self.path, self.applied);
    }
  };

  std::vector<Entry> entries;
  static auto fields(auto& self) { return std::tie(self.entries); }
};

StoredApplies read_applies(const SandboxDirectory& directory) {
  return read_optional_record<StoredApplies>(directory.fd(), kAppliedFile)
      .value_or(StoredApplies());
}

// Merges the entries that no checkpoint lies between, and drops those before the first one.
void compact_applies(StoredApplies& applies, const std::vector<Turn>& turns) {
  std::set<uint32_t> saved;
  for (const Turn& turn : turns) {
    if (turn.before != 0) saved.insert(turn.number);
  }
  std::map<std::tuple<uint32_t, uint32_t, std::string>, workspace::AppliedPath> merged;
  for (const auto& [turn, tree, path, applied] : applies.entries) {
    const auto next = saved.upper_bound(turn);
    if (next == saved.begin()) continue;
    const auto [place, is_new] = merged.try_emplace({*std::prev(next), tree, path}, applied);
    if (!is_new) place->second.append(applied);
  }
  applies.entries.clear();
  for (const auto& [key, applied] : merged)
    applies.entries.push_back({std::get<0>(key), std::get<1>(key), std::get<2>(key), applied});
}

}  // namespace

void Turns::note_apply(Trees trees, const std::function<void()>& apply) {
  if (index_.turns.empty()) return apply();
  const TurnState own = TurnState::of(directory_, trees);
  apply();
  try {
    StoredApplies applies = read_applies(directory_);
    for (uint32_t tree = 0; tree < trees.size(); ++tree) {
      for (const auto& [path, each] : workspace::find_applied_paths(trees[tree], own.trees[tree]))
        applies.entries.push_back({index_.last_number, tree, path, each});
    }
    compact_applies(applies, index_.turns);
    replace_file(directory_.fd(), kAppliedFile, encode_record(applies));
  } catch (const Error& error) {
    debug("cannot record the apply for the turns: {}", error.what());
  }
}

std::vector<workspace::ReturnPoint> Turns::return_points(TurnNumber number) const {
  std::vector<workspace::ReturnPoint> points;
  for (workspace::OwnChanges& then : state_before(number).trees)
    points.push_back({std::move(then)});
  for (const auto& [turn, tree, path, applied] : read_applies(directory_).entries) {
    if (turn < number.value || tree >= points.size()) continue;
    const auto [place, is_new] = points[tree].applied.try_emplace(path, applied);
    if (!is_new) place->second.append(applied);
  }
  workspace::ReturnPoint& files = points.front();
  for (const Turn& turn : index_.turns) {
    if (turn.number < number.value || files.applied.empty()) continue;
    for (const workspace::FileStep& step : read_steps(turn.number)) {
      if (files.applied.contains(step.path)) files.replaced.try_emplace(step.path, step.before);
    }
  }
  return points;
}

std::vector<workspace::ReturnPlan> Turns::plan_returns(TurnNumber number, Trees trees) {
  std::vector<workspace::ReturnPoint> points = return_points(number);
  bool has_applied_git = false;
  for (size_t index = 0; index < trees.size(); ++index) {
    for (const auto& [path, applied] : points.at(index).applied)
      has_applied_git |= workspace::is_git_position(trees[index], path);
  }
  std::vector<workspace::ReturnPlan> plans;
  try {
    for (size_t index = 0; index < trees.size(); ++index) {
      points[index].has_applied_git = has_applied_git;
      plans.push_back(workspace::plan_return(trees[index], points[index], states_.contents()));
    }
  } catch (const Error& error) {
    fail("cannot return to before {0}: {1}; `cordon diff --since {0}` shows what has changed",
         number.text(), error.what());
  }
  return plans;
}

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
  workspace::ReturnPoint point = std::move(return_points(number).front());
  for (const auto& [path, stamp] : point.replaced)
    point.then.try_emplace(path, workspace::ManifestEntry{
                                     .staged = stamp, .flags = workspace::ManifestEntry::changed});
  const workspace::Steps steps = workspace::find_steps(
      tree, point.then, workspace::list_own_changes(tree), false, kMaxBaseBytesInMemory,
      [this](const workspace::Stamp& stamp, std::string content) {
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
void Turns::check_fits(TurnNumber number, const SandboxDirectory& target, Trees trees) {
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
  plan_returns(number, trees);
}

RolledBack Turns::roll_back(TurnNumber number, const SandboxDirectory& target, Trees trees) {
  const TurnState then = state_before(number);
  std::vector<workspace::ReturnPlan> plans = plan_returns(number, trees);
  // The restored indexes have these marks, which the next settling takes out.
  if (!then.git_marks.empty()) replace_file(target.fd(), kMarksFile, then.git_marks);
  RolledBack result;
  result.keeps_git = std::ranges::any_of(plans, &workspace::ReturnPlan::keeps_git);
  for (size_t index = 0; index < trees.size(); ++index) {
    const workspace::StagedTree& tree = trees[index];
    workspace::ReturnPlan& plan = plans[index];
    const workspace::Restored done =
        workspace::return_to(tree, std::move(plan.target),
                             states_.open_bases(find(number).before, index), states_.contents());
    for (const std::string& path : done.written)
      result.written.push_back(join(tree.host_path(), path));
    for (const std::string& path : done.in_use) result.in_use.push_back(tree.shown_path(path));
    for (const std::string& path : plan.unsaved) result.unsaved.push_back(tree.shown_path(path));
    for (const std::string& path : plan.ignored) result.ignored.push_back(path + "/");
    for (const std::string& path : plan.reverted) result.reverted.push_back(path);
    for (const std::string& path : plan.applied) result.applied.push_back(path);
  }
  return result;
}

}  // namespace cordon::state
