#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/interactive.h"
#include "cli/json.h"
#include "cli/output.h"
#include "cli/review.h"
#include "cli/summary.h"
#include "cli/target.h"
#include "ops/path_filter.h"
#include "workspace/git/layout.h"
#include "workspace/git/unshown.h"

namespace cordon::cli {
namespace {

// What an output format cannot express.
using Notes = std::vector<std::string>;

void print_patches(workspace::Differ& differ, const std::vector<Item>& items, Notes& notes,
                   const ops::PathFilter& filter) {
  for (const Item& item : items) {
    const workspace::Change& change = *item.change;
    if (!item.folded.empty()) continue;
    // `git apply` rejects the whole patch if it touches ".git", so such files are printed only on a
    // terminal, where a reviewer needs to see a new hook, or if they are named.
    const bool is_applicable =
        change.git == workspace::GitRole::none && lower_case(base_name(change.path)) != ".git";
    const std::string path = workspace::shown_path(change);
    const bool is_named = filter.reaches_into(workspace::git_directory_around(path).value_or(path));
    if (!is_applicable && ((!output_is_terminal() && !is_named) || !change.after.exists()))
      continue;
    if (print_patch(differ, change) || !is_applicable) continue;
    const std::string detail =
        change.status() == 'M'
            ? fmt::format("mode {:o} to {:o}", change.before.mode & ALLPERMS,
                          change.after.mode & ALLPERMS)
            : (change.before.is_special() ? "a special file" : "an empty directory");
    notes.push_back(
        fmt::format("not in the patch: {} {} ({})", change.status(), item.label(), detail));
  }
}

void print_stat(workspace::Differ& differ, const std::vector<Item>& items) {
  constexpr size_t kMaxNameWidth = 60;
  constexpr size_t kMaxBarWidth = 30;
  std::vector<workspace::LineCounts> counts;
  workspace::LineCounts total;
  size_t width = 0;
  size_t max_lines = kMaxBarWidth;
  for (const Item& item : items) {
    const workspace::LineCounts& own = counts.emplace_back(
        item.folded.empty() ? differ.count_lines(*item.change) : workspace::LineCounts());
    width = std::max(width, std::min(item.label().size(), kMaxNameWidth));
    max_lines = std::max(max_lines, own.added + own.removed);
    total.added += own.added;
    total.removed += own.removed;
  }
  const auto bar = [&](Colour colour, size_t lines, char mark) {
    return paint(colour, std::string((lines * kMaxBarWidth + max_lines - 1) / max_lines, mark));
  };
  for (size_t index = 0; index < items.size(); ++index) {
    const workspace::LineCounts& own = counts[index];
    const std::string figure = !items[index].folded.empty()
                                   ? "ignored"
                                   : (own.binary ? "Bin" : std::to_string(own.added + own.removed));
    print(fmt::format(" {:<{}} | {:>4} {}{}\n", items[index].label(), width, figure,
                      bar(Colour::green, own.added, '+'), bar(Colour::red, own.removed, '-')));
  }
  if (items.empty()) return;
  print(fmt::format(" {} changed, {}(+), {}(-)\n", count_of(items.size(), "file"),
                    count_of(total.added, "insertion"), count_of(total.removed, "deletion")));
}

void print_names(const std::vector<Item>& items) {
  for (const Item& item : items) print(fmt::format("{}\t{}\n", item.status(), item.label()));
}

// A remark on a directory is not repeated for its contents.
void add_remarks(const workspace::ChangeSet& set, const std::vector<Item>& items, Notes& notes) {
  for (const Item& item : items) {
    if (!item.folded.empty())
      notes.push_back(fmt::format("folded: {}; --all shows it", item.folded_line()));
  }
  const workspace::Change* last = nullptr;
  for (const workspace::Change& change : set.changes) {
    const std::string text = remarks(change);
    if (text.empty() ||
        (last != nullptr && is_within(change.path, last->path) && text == remarks(*last)))
      continue;
    notes.push_back(listed_path(change) + text);
    last = &change;
  }
  std::ranges::move(git_summary(set), std::back_inserter(notes));
}

}  // namespace

int diff_command(const Arguments& arguments) {
  bool stat = false;
  bool names = false;
  bool json = false;
  bool all = false;
  bool no_pager = false;
  Parser parser("diff [NAME] [OPTIONS] [-- PATH...]",
                "Shows a sandbox's staged changes, as a patch that `git apply` takes.",
                "diff --stat");
  parser.flag("stat", "count the changed lines of each file", stat);
  parser.flag("name-status", "list A, M or D and the path", names);
  parser.flag("json", "list the changes as JSON", json);
  std::optional<policy::SandboxName> since;
  std::optional<std::string> against;
  std::optional<ops::TurnNumber> since_turn;
  std::optional<ops::TurnNumber> turn;
  parser.option("since", "CHECKPOINT|@TURN",
                "show what has changed since that checkpoint, or since that turn began",
                [&](const std::string& label) {
                  if (ops::TurnNumber::is_written_in(label)) {
                    since_turn = ops::TurnNumber::parse(label);
                  } else {
                    since.emplace(label);
                  }
                });
  parser.option("turn", "@TURN", "show what that turn alone changed",
                [&](const std::string& text) { turn = ops::TurnNumber::parse(text); });
  parser.option("against", "NAME", "show how it differs from another sandbox",
                [&](const std::string& name) { against = name; });
  parser.flag("all", "do not fold what git ignores", all);
  parser.flag("no-pager", "write straight to the terminal", no_pager);
  const Target target = Target::parse(parser, arguments);
  if (stat && names) fail("choose one of --stat and --name-status");
  const auto comparisons = std::ranges::count(
      std::array{since.has_value(), since_turn.has_value(), turn.has_value(), against.has_value()},
      true);
  if (comparisons > 1) fail("choose one of --since and --against, or --turn");

  const std::unique_ptr<ops::Sandbox> sandbox = target.open();
  if (!sandbox && comparisons > 0)
    fail("this workspace has no default sandbox yet; `cordon run` makes it");
  const std::unique_ptr<ops::Sandbox> other = against ? open_existing(*against) : nullptr;
  workspace::ChangeSet set;
  if (since) set = sandbox->changes_since(*since);
  if (since_turn) set = sandbox->changes_since(*since_turn);
  if (turn) set = sandbox->changes_of(*turn);
  if (other) set = sandbox->changes_against(*other);
  if (sandbox && comparisons == 0) {
    set = sandbox->changes();
    workspace::find_unshown_files(sandbox->trees(), set);
  }
  if (set.empty())
    comparisons > 0 ? print_notice("the files are the same") : target.report_nothing_staged();
  const ops::PathFilter filter(sandbox ? target.paths : Arguments(),
                               sandbox ? sandbox->workspace() : "");
  const auto is_left_out = [&](const auto& change) {
    return !filter.takes(workspace::shown_path(change));
  };
  std::erase_if(set.changes, is_left_out);
  std::erase_if(set.refs, is_left_out);
  std::erase_if(set.unshown, [&](const auto& file) { return !filter.takes(file.path); });
  if (json) print(changes_json(sandbox.get(), set));
  if (json || !sandbox || set.empty()) return 0;

  const auto items = list_items(
      set, [&](std::string_view directory) { return all || filter.reaches_into(directory); });
  std::vector<const workspace::Change*> shown;
  for (const Item& item : items) {
    if (item.folded.empty()) shown.push_back(item.change);
  }
  workspace::Differ differ = sandbox->differ(std::move(shown));
  Notes notes;
  try {
    const Pager pager(!no_pager);
    if (stat || names) {
      stat ? print_stat(differ, items) : print_names(items);
    } else {
      print_patches(differ, items, notes, filter);
    }
    flush_output();
  } catch (const Error& error) {
    if (error.code() != EPIPE) throw;
  }
  add_remarks(set, items, notes);
  for (const std::string& note : notes) print_notice(note);
  return 0;
}

}  // namespace cordon::cli
