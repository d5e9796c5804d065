#include <algorithm>

#include "cli/commands.h"
#include "cli/json.h"
#include "cli/output.h"
#include "cli/summary.h"
#include "cli/target.h"
#include "sys/error.h"
#include "sys/text.h"
#include "workspace/patch.h"

namespace cordon {
namespace {

// A terminal gets colour, and nothing that could steer it.
void print_patch_line(PatchPart part, std::string_view line) {
  if (!output_is_terminal()) return print(line);
  constexpr std::array kColours = {Colour::bold, Colour::cyan,  Colour::plain,
                                   Colour::red,  Colour::green, Colour::plain};
  line.remove_suffix(1);
  print(paint(kColours.at(static_cast<size_t>(part)), printable(line, "\t")) + "\n");
}

// Calls `show` for each change that a list names, with the two trees that hold its versions.
template <typename Show>
void for_each_listed(Sandbox& sandbox, const ChangeSet& set, const Show& show) {
  std::optional<TreeReader> host;
  std::optional<TreeReader> staged;
  for (size_t index = 0; index < set.changes.size(); ++index) {
    const Change& change = set.changes[index];
    if (index == 0 || change.tree != set.changes[index - 1].tree) {
      host.emplace(sandbox.tree_of(change).host());
      staged.emplace(sandbox.tree_of(change).staged());
    }
    if ((!change.in_git || !change.risk.empty()) && is_worth_listing(set.changes, index))
      show(change, *host, *staged);
  }
}

void print_patch(Sandbox& sandbox, const ChangeSet& set) {
  size_t left_out = 0;
  for_each_listed(sandbox, set, [&](const Change& change, TreeReader& host, TreeReader& staged) {
    // `git apply` refuses a whole patch that touches ".git", but a person must see a new hook.
    const bool is_applicable = !change.in_git && name_of(change.path) != ".git";
    if (!is_applicable && (!output_is_terminal() || !change.after.exists())) return;
    if (!fits_in_patch(change, host, staged)) ++left_out;
    write_patch(change, host, staged, !output_is_terminal(), print_patch_line);
  });
  flush_output();
  if (left_out > 0) {
    say(fmt::format("a patch cannot show {} to empty folders or modes; --name-status lists all",
                    count_of(left_out, "change")));
  }
}

void print_stat(Sandbox& sandbox, const ChangeSet& set) {
  constexpr size_t kWidestName = 60;
  constexpr size_t kWidestBar = 30;
  std::vector<std::pair<std::string, LineCounts>> rows;
  LineCounts total;
  size_t width = 0;
  size_t most = kWidestBar;
  for_each_listed(sandbox, set, [&](const Change& change, TreeReader& host, TreeReader& staged) {
    const auto& [name, counts] =
        rows.emplace_back(listed_path(change), count_lines(change, host, staged));
    width = std::max(width, std::min(name.size(), kWidestName));
    most = std::max(most, counts.added + counts.removed);
    total.added += counts.added;
    total.removed += counts.removed;
  });
  const auto bar = [&](Colour colour, size_t lines, char mark) {
    return paint(colour, std::string((lines * kWidestBar + most - 1) / most, mark));
  };
  for (const auto& [name, counts] : rows) {
    print(fmt::format(" {:<{}} | {:>4} {}{}\n", name, width,
                      counts.binary ? "Bin" : std::to_string(counts.added + counts.removed),
                      bar(Colour::green, counts.added, '+'),
                      bar(Colour::red, counts.removed, '-')));
  }
  if (rows.empty()) return;
  print(fmt::format(" {} changed, {}(+), {}(-)\n", count_of(rows.size(), "file"),
                    count_of(total.added, "insertion"), count_of(total.removed, "deletion")));
}

void print_names(Sandbox& sandbox, const ChangeSet& set) {
  for_each_listed(sandbox, set, [](const Change& change, TreeReader&, TreeReader&) {
    print(fmt::format("{}\t{}\n", change.status(), listed_path(change)));
  });
}

// A folder's remark stands for what is in it.
void say_remarks(const ChangeSet& set) {
  const Change* last = nullptr;
  for (const Change& change : set.changes) {
    const std::string text = remarks(change);
    if (text.empty() ||
        (last != nullptr && is_within(change.path, last->path) && text == remarks(*last)))
      continue;
    say(listed_path(change) + text);
    last = &change;
  }
  for (const std::string& line : git_summary(set)) say(line);
}

}  // namespace

int diff_command(const Arguments& arguments) {
  bool stat = false;
  bool names = false;
  bool json = false;
  Parser parser("diff [NAME] [OPTIONS] [-- PATH...]",
                "Shows a sandbox's staged changes, as a patch that `git apply` takes.");
  parser.flag("stat", "count the changed lines of each file", stat);
  parser.flag("name-status", "list A, M or D and the path", names);
  parser.flag("json", "list the changes as JSON", json);
  const Target target = Target::parse(parser, arguments);
  if (stat && names) fail("choose one of --stat and --name-status");

  const std::unique_ptr<Sandbox> sandbox = target.open();
  ChangeSet set = sandbox ? sandbox->changes() : ChangeSet();
  if (set.empty()) target.say_nothing_staged();
  if (!set.empty()) {
    const PathFilter filter(target.paths, sandbox->workspace());
    std::erase_if(set.changes, [&](const Change& change) { return !filter.takes(change); });
  }
  if (json) print(changes_json(sandbox.get(), set));
  if (json || set.empty()) return 0;
  (stat ? print_stat : (names ? print_names : print_patch))(*sandbox, set);
  flush_output();
  say_remarks(set);
  return 0;
}

}  // namespace cordon
