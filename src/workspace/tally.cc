#include "workspace/tally.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "workspace/git/refs.h"

namespace cordon::workspace {
namespace {

constexpr size_t kMaxNamedRefs = 3;

std::vector<std::string> count_files(const ChangeSet& set) {
  std::map<char, size_t> counts;
  for (size_t index = 0; index < set.changes.size(); ++index) {
    if (!is_git_internal(set.changes[index]) && is_worth_listing(set.changes, index))
      ++counts[set.changes[index].status()];
  }
  std::vector<std::string> parts;
  for (const auto& [status, word] :
       {std::pair{'A', "added"}, {'M', "modified"}, {'D', "deleted"}}) {
    if (counts[status] > 0) parts.push_back(fmt::format("{} {}", counts[status], word));
  }
  return parts;
}

std::string name_ref(const RefChange& ref, std::string_view preposition) {
  const std::string name = ref.name == "HEAD" ? "the detached HEAD" : brief_ref(ref.name);
  if (ref.name == kStashRef) {
    const auto before = std::ranges::count(ref.stashes_before, '\n');
    const auto after = std::ranges::count(ref.stashes_after, '\n');
    if (after < before) return fmt::format("the removal of {} of your stashes", before - after);
    return after > before + 1 ? "new stashes" : "a new stash";
  }
  if (ref.after.empty()) return "the deletion of " + name;
  if (ref.name == "HEAD" && !is_object_id(ref.after)) return "a switch to " + brief_ref(ref.after);
  if (is_within(ref.name, "refs/tags"))
    return "the tag " + std::string(relative_to(ref.name, "refs/tags"));
  if (ref.commits == 0)
    return fmt::format("{} {}", ref.before.empty() ? "the new branch" : "the move of", name);
  std::string text = fmt::format("{} {} {}", count_of(ref.commits, "commit"), preposition, name);
  if (preposition == "to" && ref.arrival == RefChange::Arrival::replayed)
    text += ", replayed on yours";
  if (preposition == "to" && ref.arrival == RefChange::Arrival::merged)
    text += ", with a merge commit";
  return text;
}

// Those with commits come first.
std::string name_refs(const ChangeSet& set, std::string_view preposition) {
  std::vector<std::string> names;
  for (const bool with_commits : {true, false}) {
    for (const RefChange& ref : set.refs) {
      if ((ref.commits > 0 && ref.name != kStashRef) == with_commits)
        names.push_back(name_ref(ref, preposition));
    }
  }
  return first_few(std::move(names), kMaxNamedRefs);
}

}  // namespace

std::string tally_git_files(const ChangeSet& set) {
  std::set<std::string> kinds;
  bool has_other = false;
  for (const Change& change : set.changes) {
    if (!is_git_internal(change)) continue;
    const std::string_view name = base_name(change.path);
    has_other = true;
    if (change.git == GitRole::plain) {
      kinds.insert("a repository");
    } else if (name == "index" || name == "config") {
      kinds.insert(fmt::format("git's {}", name));
    }
  }
  return kinds.empty() && has_other ? "git objects or logs"
                                    : join_strings({kinds.begin(), kinds.end()}, ", ");
}

std::string tally(const ChangeSet& set) {
  std::vector<std::string> parts = count_files(set);
  const std::string git = set.refs.empty() ? tally_git_files(set) : name_refs(set, "on");
  if (!git.empty()) parts.push_back(git);
  return join_strings(parts, ", ");
}

std::string tally_applied(const ChangeSet& set) {
  if (set.refs.empty()) return tally(set);
  const std::string files = join_strings(count_files(set), ", ");
  return name_refs(set, "to") + (files.empty() ? "" : " (" + files + ")");
}

}  // namespace cordon::workspace
