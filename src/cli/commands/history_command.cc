#include <algorithm>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/history_json.h"
#include "cli/log_text.h"
#include "cli/output.h"
#include "cli/table.h"
#include "cli/target.h"
#include "ops/history.h"

namespace cordon::cli {
namespace {

std::string turn_facts(const ops::TurnInfo& turn) {
  const int64_t seconds = (turn.ended - turn.started) / 1'000'000'000;
  std::vector<std::string> parts = {age_of(turn.started)};
  if (turn.ended == 0) parts.emplace_back("going on");
  if (seconds > 0)
    parts.push_back(seconds < 120 ? fmt::format("took {} s", seconds)
                                  : fmt::format("took {} min", seconds / 60));
  if (turn.file_count > 0) parts.push_back(count_of(turn.file_count, "file"));
  if (turn.lines_added + turn.lines_removed > 0)
    parts.push_back(fmt::format("+{}/-{}", turn.lines_added, turn.lines_removed));
  if (turn.has_git_changes) parts.emplace_back("git's refs moved");
  if (!turn.has_checkpoint) parts.emplace_back("no checkpoint");
  return join_strings(parts, ", ");
}

void print_turn(const ops::TurnInfo& turn, bool in_full) {
  const size_t max_items = in_full ? SIZE_MAX : 8;
  const size_t width = in_full ? SIZE_MAX - 1 : 110;
  const auto print_items = [&](const std::vector<std::string>& items, size_t count, Colour colour) {
    const size_t shown = std::min(items.size(), max_items);
    for (size_t index = 0; index < shown; ++index)
      print(fmt::format("     {}\n", paint(colour, one_line(items[index], width))));
    if (count > shown) print(fmt::format("       and {} more\n", count - shown));
  };
  print(fmt::format(
      "{} {}\n     ({})\n", paint(Colour::yellow, fmt::format("{:<4}", turn.number.text())),
      turn.prompt.empty() ? "(no prompt)" : paint(Colour::bold, one_line(turn.prompt, width)),
      turn_facts(turn)));
  std::vector<std::string> files;
  files.reserve(turn.files.size());
  for (const ops::TurnFile& file : turn.files)
    files.push_back(fmt::format("{} {}", file.status, workspace::quote_path(file.path)));
  print_items(files, turn.file_count, Colour::plain);
  std::vector<std::string> commands;
  commands.reserve(turn.commands.size());
  for (const ops::TurnCommand& command : turn.commands)
    commands.push_back("$ " + command.line +
                       (command.count > 1 ? fmt::format("  ({} times)", command.count) : ""));
  print_items(commands, commands.size(), Colour::plain);
  std::vector<std::string> denials;
  for (const audit::LogEntry& entry : turn.decisions) {
    if (audit::is_denial(entry)) denials.push_back("! " + describe_entry(entry));
  }
  print_items(denials, denials.size(), Colour::red);
}

}  // namespace

int history_command(const Arguments& arguments) {
  bool json = false;
  std::optional<ops::TurnNumber> only;
  Parser parser("history [NAME] [OPTIONS]",
                "Lists a sandbox's turns, with their files, commands and denials. `diff --turn`,\n"
                "`diff --since`, `rollback` and `fork --before` take a turn, written as @3.",
                "history --turn @3");
  parser.option("turn", "@TURN", "show that turn in full",
                [&](const std::string& text) { only = ops::TurnNumber::parse(text); });
  parser.flag("json", "print the list as JSON", json);
  const std::unique_ptr<ops::Sandbox> sandbox =
      Target::parse(parser, arguments, Target::Dot::is_default).open();
  if (!sandbox) fail("this workspace has no default sandbox yet; `cordon ls` lists the others");
  if (only) static_cast<void>(state::Turns(sandbox->directory()).find(*only));
  std::vector<ops::TurnInfo> turns = ops::list_turns(*sandbox);
  std::erase_if(turns, [&](const auto& turn) { return only && turn.number.value != only->value; });
  if (json) {
    print(history_json(turns));
    return 0;
  }
  if (turns.empty())
    print_notice("no turns yet; an agent's prompts begin them, or a longer command's writes");
  for (const ops::TurnInfo& turn : turns) {
    if (&turn != turns.data()) print("\n");
    print_turn(turn, only.has_value());
  }
  return 0;
}

}  // namespace cordon::cli
