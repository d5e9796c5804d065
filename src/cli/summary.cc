#include "cli/summary.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "cli/output.h"
#include "plan/host/place.h"
#include "workspace/git/refs.h"
#include "workspace/patch.h"
#include "workspace/tally.h"

namespace cordon::cli {
namespace {

constexpr size_t kMaxPlainLines = 10;
constexpr size_t kMaxDeletionLines = 30;

// A single change, or a directory that is added or deleted with all of its contents.
struct Row {
  const workspace::Change* change;
  size_t files;
};

size_t count_files(std::span<const workspace::Change> changes) {
  return std::ranges::count_if(changes, [](const workspace::Change& change) {
    return !change.before.is_directory() && !change.after.is_directory();
  });
}

std::vector<Row> fold(std::span<const workspace::Change> changes) {
  std::vector<Row> rows;
  for (size_t index = 0; index < changes.size();) {
    const workspace::Change& change = changes[index];
    const size_t end =
        change.status() == 'M' ? index + 1 : workspace::end_of_subtree(changes, index);
    const auto inside = changes.subspan(index + 1, end - index - 1);
    if (!workspace::is_git_internal(change)) rows.push_back({&change, count_files(inside)});
    // Risky files inside a new directory still get their own rows.
    for (const workspace::Change& each : change.risk.empty() ? inside : inside.first(0)) {
      const bool repeats = !rows.empty() && !rows.back().change->risk.empty() &&
                           is_within(each.path, rows.back().change->path);
      if (!each.risk.empty() && each.after.exists() && !repeats) rows.push_back({&each, 0});
    }
    index = end;
  }
  return rows;
}

std::string line_of(const Row& row) {
  return fmt::format("{} {}{}{}", row.change->status(), listed_path(*row.change),
                     row.files > 0
                         ? fmt::format(" ({}{})", count_of(row.files, "file"),
                                       row.change->ignored_part != 0 ? " that git ignores" : "")
                         : "",
                     remarks(*row.change));
}

// If there are too many deletions to list, they are counted by top-level directory.
std::vector<std::string> deletion_lines(const std::vector<Row>& rows) {
  std::map<std::string, std::vector<Row>> groups;
  for (const Row& row : rows) {
    const std::string path = workspace::shown_path(*row.change);
    const bool stands_alone =
        rows.size() <= kMaxDeletionLines || path.find('/') == std::string::npos;
    groups[stands_alone ? path : path.substr(0, path.find('/'))].push_back(row);
  }
  std::vector<std::string> lines;
  size_t unnamed = 0;
  for (const auto& [directory, members] : groups) {
    size_t files = 0;
    for (const Row& row : members) files += std::max<size_t>(row.files, 1);
    if (members.size() > 1) {
      lines.push_back(
          fmt::format("D {} in {}/", count_of(files, "file"), workspace::quote_path(directory)));
    } else if (lines.size() < kMaxDeletionLines || members.front().files > 0) {
      lines.push_back(line_of(members.front()));
    } else {
      ++unnamed;
    }
  }
  if (unnamed > 0) lines.push_back(fmt::format("D {} more", unnamed));
  return lines;
}

std::string describe_move(const workspace::RefChange& ref) {
  const std::string name = ref.name == "HEAD" ? ref.name : workspace::brief_ref(ref.name);
  if (ref.after.empty())
    return fmt::format("{} deleted (was {})", name, workspace::brief_ref(ref.before));
  std::string origin = ref.before.empty() ? "new" : "was " + workspace::brief_ref(ref.before);
  if (ref.arrival == workspace::RefChange::Arrival::rewritten) origin += "; history is rewritten";
  if (ref.after != ref.own && ref.name != workspace::kStashRef)
    origin = "yours has moved too, and they merge";
  if (ref.commits > 0)
    return fmt::format("{} on {} ({})", count_of(ref.commits, "commit"), name, origin);
  return fmt::format("{} at {} ({})", name, workspace::brief_ref(ref.after), origin);
}

}  // namespace

std::string remarks(const workspace::Change& change) {
  std::string text;
  if (!change.risk.empty()) text += fmt::format(" (risky: {})", change.risk);
  if (change.conflict != workspace::Conflict::none)
    text += fmt::format(" (conflict: {})", workspace::describe_conflict(change));
  return text;
}

std::vector<std::string> summary_lines(const workspace::ChangeSet& set) {
  std::vector<Row> deletions;
  std::vector<Row> others;
  for (const Row& row : fold(set.changes))
    (row.change->status() == 'D' ? deletions : others).push_back(row);
  std::ranges::stable_partition(others,
                                [](const Row& row) { return row.change->ignored_part == 0; });
  std::ranges::stable_partition(others,
                                [](const Row& row) { return !remarks(*row.change).empty(); });

  std::vector<std::string> lines = deletion_lines(deletions);
  size_t shown = 0;
  for (; shown < others.size() &&
         shown < (remarks(*others[shown].change).empty() ? kMaxPlainLines : kMaxDeletionLines);
       ++shown) {
    lines.push_back(line_of(others[shown]));
  }
  if (shown < others.size()) lines.push_back(fmt::format("and {} more", others.size() - shown));
  std::ranges::move(git_summary(set), std::back_inserter(lines));
  return lines;
}

std::vector<std::string> git_summary(const workspace::ChangeSet& set) {
  std::vector<std::string> lines;
  size_t unnamed = 0;
  for (const workspace::RefChange& ref : set.refs) {
    const bool is_plain = !ref.after.empty() && ref.conflict == workspace::Conflict::none;
    if (is_plain && lines.size() >= kMaxPlainLines) {
      ++unnamed;
      continue;
    }
    std::string line = "git: " + describe_move(ref);
    if (ref.tree == 0 && ref.directory != ".git")
      line += " in " + workspace::quote_path(ref.directory);
    if (ref.conflict != workspace::Conflict::none)
      line += fmt::format(" (conflict: {})", workspace::describe_conflict(ref));
    if (!ref.risk.empty()) line += fmt::format(" (risky: {})", ref.risk);
    lines.push_back(std::move(line));
  }
  if (unnamed > 0) lines.push_back(fmt::format("git: {} more", count_of(unnamed, "reference")));
  for (const workspace::Change& change : set.changes) {
    if (change.after.is_directory() && !change.before.exists() &&
        base_name(change.path) == ".git") {
      lines.push_back("git: a new repository in " + listed_path(change));
    }
  }
  if (const std::string rest = lines.empty() ? workspace::tally_git_files(set) : ""; !rest.empty())
    lines.push_back("git: changes to " + rest);
  std::map<std::string, std::vector<std::string>> unshown;
  for (const workspace::UnshownFile& file : set.unshown)
    unshown[file.place].push_back(
        workspace::quote_path(file.path) +
        (file.risk.empty() ? "" : fmt::format(" (risky: {})", file.risk)));
  for (auto& [place, files] : unshown)
    lines.push_back(fmt::format("git: {} differs from the sandbox's work tree in {}", place,
                                first_few(std::move(files), kMaxDeletionLines)));
  return lines;
}

void summarise_run(const runtime::RunResult& result, bool discarded) {
  if (discarded)
    return print_notice(
        fmt::format("discarded the changes ({})", workspace::tally(result.changes)));
  print_notice(
      fmt::format("staged, and not in your files yet: {}", workspace::tally(result.changes)));
  for (const std::string& line : summary_lines(result.changes)) print_notice("  " + line);
  const auto has_commits = [](const workspace::RefChange& ref) { return ref.commits > 0; };
  if (result.plan.git.goes_unsigned && std::ranges::any_of(result.changes.refs, has_commits))
    print_notice(plan::kUnsignedNotice);
  std::string name;
  if (!result.is_default ||
      plan::find_place(std::nullopt).workspace.path != result.plan.workspace) {
    name = " " + result.plan.name;
  }
  print_notice(
      fmt::format("next: `cordon diff{0}`, then `cordon apply{0}` or `cordon discard{0}`", name));
}

}  // namespace cordon::cli
