#include "workspace/change.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"

namespace cordon::workspace {

void sort_changes(std::vector<Change>& changes) {
  const auto is_before = [](const Change& left, const Change& right) {
    return left.tree != right.tree ? left.tree < right.tree : PathOrder()(left.path, right.path);
  };
  const auto rest = std::ranges::is_sorted_until(changes, is_before);
  std::stable_sort(rest, changes.end(), is_before);
  std::inplace_merge(changes.begin(), rest, changes.end(), is_before);
  const auto repeated = std::ranges::unique(changes, [](const Change& left, const Change& right) {
    return left.tree == right.tree && left.path == right.path;
  });
  changes.erase(repeated.begin(), repeated.end());
}

std::string brief_ref(std::string_view text) {
  if (text.starts_with("ref: ")) text.remove_prefix(5);
  if (!text.starts_with("refs/")) return std::string(text.substr(0, 7));
  return std::string(text.substr(text.starts_with("refs/heads/") ? 11 : 5));
}

std::string_view describe(Conflict conflict) {
  switch (conflict) {
    case Conflict::none: return "";
    case Conflict::changed: return "changed on the host";
    case Conflict::deleted: return "deleted on the host";
    case Conflict::added: return "added on the host";
    case Conflict::changed_during_run: return "changed on the host during the run";
    case Conflict::database: return "the host has changed the same database";
    case Conflict::checkout: return "the host's checkout has changed";
    case Conflict::moved_on: return "your checkout has moved on";
    case Conflict::unmerged: return "the sandbox has deleted it, but its commits are not merged";
    case Conflict::busy: return "it is checked out in another work tree, or is being rebased";
    case Conflict::drops_commits: return "the sandbox's history lacks some of your commits";
    case Conflict::in_use: return "a program on the host has the database open";
    case Conflict::blocked: return "the directory there holds a hidden file or a mount";
    case Conflict::masked:
      return "a line with a masked secret was edited or moved; copy your edit by hand, and discard "
             "this file";
    case Conflict::repository:
      return "changed on the host, so its repository is not deleted, even with --force";
  }
  return "";
}

std::string describe_conflict(const Change& change) {
  if (!change.merge || change.merge->lines.empty() || change.conflict == Conflict::none)
    return std::string(describe(change.conflict));
  const std::string& lines = change.merge->lines;
  const bool is_one = lines.find_first_of(",-") == std::string::npos;
  return (is_one ? "both sides changed line " : "both sides changed lines ") + lines +
         (change.merge->moved_to.empty() ? "" : ", now in " + change.merge->moved_to);
}

std::string describe_conflict(const RefChange& ref) {
  if (ref.conflicting_paths.empty()) return std::string(describe(ref.conflict));
  return "the commits of both sides changed " + first_few(ref.conflicting_paths, 4);
}

}  // namespace cordon::workspace
