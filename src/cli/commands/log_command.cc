#include <algorithm>
#include <thread>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/history_json.h"
#include "cli/json.h"
#include "cli/log_text.h"
#include "cli/output.h"
#include "cli/table.h"
#include "cli/target.h"
#include "ops/log.h"
#include "ops/log_summary.h"
#include "policy/units.h"

namespace cordon::cli {
namespace {

Colour colour_of(const audit::LogEntry& entry) {
  const std::string event = entry.text("event");
  if (audit::is_denial(entry)) return Colour::red;
  if (event == "request" || event == "secret" || event == "flood") return Colour::yellow;
  return event == "start" || event == "end" || event == "command" || event == "prompt"
             ? Colour::bold
             : Colour::plain;
}

std::string readable(const std::string& line) {
  const std::optional<audit::LogEntry> entry = audit::LogEntry::parse(line);
  if (!entry) return "a damaged entry: " + printable(line.substr(0, 200));
  std::string time = entry->text("time").substr(0, sizeof "2000-01-01T00:00:00" - 1);
  std::ranges::replace(time, 'T', ' ');
  return fmt::format(
      "{}Z {} {}", printable(time),
      paint(colour_of(*entry), fmt::format("{:<10}", printable(entry->text("event")))),
      printable(describe_entry(*entry)));
}

int verify_log(const ops::FoundLog& log, const std::string& known_hash, bool json) {
  const audit::LogCheck result = audit::check_log(log.directory, known_hash);
  if (json) {
    print(log_check_json(log.name.text(), result));
  } else if (result.problem.empty()) {
    print(fmt::format("the log of {} is whole: {} lines, up to {}\n", log.name.text(),
                      result.head.entries, result.head.hash));
  } else {
    print(fmt::format("the log of {} is broken: {}\n", log.name.text(), result.problem));
  }
  return result.problem.empty() ? 0 : protocol::kExitNegative;
}

void add_filter_options(Parser& parser, ops::LogFilter& filter,
                        std::optional<ops::TurnNumber>& turn) {
  parser.option("event", "KIND[,KIND]", "only these events, such as tool or network",
                [&](const std::string& kinds) {
                  if (split(kinds, ',').empty()) fail("name an event, such as network");
                  for (const std::string_view kind : split(kinds, ',')) filter.events.emplace(kind);
                });
  parser.flag("denied", "only what was denied", filter.only_denials);
  parser.option("since", "DURATION", "only the entries of that last time, such as 10m",
                [&](const std::string& value) {
                  const int64_t now = wall_clock_now() / 1'000'000;
                  filter.since =
                      std::max<int64_t>(now - policy::parse_duration(value).count(), 1) * 1'000'000;
                });
  parser.option("turn", "@TURN", "only the entries of that turn",
                [&](const std::string& text) { turn = ops::TurnNumber::parse(text); });
  parser.option("grep", "TEXT", "only the entries that contain this, in either case",
                [&](const std::string& text) { filter.text = lower_case(text); });
}

// The most frequent come first.
void print_counts(std::string_view title, const ops::LogSummary::Counts& counts) {
  constexpr size_t kMaxShown = 15;
  if (counts.empty()) return;
  std::vector<std::pair<std::string, uint64_t>> rows(counts.begin(), counts.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second; });
  print(fmt::format("\n{}\n", paint(Colour::bold, std::string(title))));
  for (size_t index = 0; index < std::min(rows.size(), kMaxShown); ++index) {
    const auto& [subject, count] = rows[index];
    print(fmt::format("{:>8}  {}\n", count, subject.empty() ? "(others)" : one_line(subject, 100)));
  }
  if (rows.size() > kMaxShown)
    print(fmt::format("          and {} more, which --json lists\n", rows.size() - kMaxShown));
}

void print_log_summary(const ops::LogSummary& summary) {
  if (summary.entries == 0) return print("no entries\n");
  print(fmt::format("{} {}, from {} to {}\n", summary.entries,
                    summary.entries == 1 ? "entry" : "entries", printable(summary.first_time),
                    printable(summary.last_time)));
  print_counts("Denied", summary.denied);
  print_counts("Allowed", summary.allowed);
  print_counts("Secrets sent", summary.secrets);
  print_counts("Programs", summary.programs);
  print_counts("Events", summary.events);
}

}  // namespace

int log_command(const Arguments& arguments) {
  bool follows = false;
  bool verifies = false;
  bool json = false;
  bool last = false;
  std::string known_hash;
  Parser parser("log [NAME] [OPTIONS]", "Shows what a sandbox ran, reached and was denied.",
                "log build --follow");
  parser.flag("follow", "go on showing new entries, until the sandbox stops", follows);
  parser.flag("last", "the log that was written last, also of a sandbox that is gone", last);
  ops::LogFilter filter;
  std::optional<ops::TurnNumber> turn;
  add_filter_options(parser, filter, turn);
  bool summarises = false;
  parser.flag("summary", "count the entries by host, program and event", summarises);
  parser.flag("verify", "check that no entry was edited, removed or cut off", verifies);
  parser.option("head", "HASH", "verify, and check that the log contains this hash from a report",
                [&](const std::string& hash) {
                  if (hash.size() != audit::LogHead().hash.size())
                    fail("a hash has 64 hexadecimal digits");
                  known_hash = lower_case(hash);
                  verifies = true;
                });
  parser.flag("json", "print JSON Lines as they are stored; with --verify or --summary, the result",
              json);
  const Target target = Target::parse(parser, arguments, Target::Dot::is_default);
  if (last && target.address.name) fail("give a name or --last, not both");
  if (follows && verifies) fail("give --follow or --verify, not both");
  if (follows && (summarises || turn)) fail("--follow goes with neither --summary nor --turn");
  if (verifies && (summarises || turn || !filter.is_empty()))
    fail("--verify checks the whole log, so it takes no filter and no --summary");
  ops::FoundLog log = ops::open_log(target.address, last, print_notice);
  if (verifies) return verify_log(log, known_hash, json);

  if (turn) filter.span = ops::find_turn_span(log, *turn);
  audit::LogReader reader(log.directory);
  ops::LogSummary summary;
  uint64_t number = 0;
  for (bool keep_following = true; keep_following;) {
    keep_following = follows && log.sandbox && log.sandbox->is_running();
    while (const std::optional<std::string> line = reader.next()) {
      ++number;
      if (summarises || !filter.is_empty()) {
        const std::optional<audit::LogEntry> entry = audit::LogEntry::parse(*line);
        if (entry && !filter.takes(*entry, number)) continue;
        if (summarises) summary.add(entry.value_or(audit::LogEntry("damaged")));
      }
      if (!summarises) print((json ? printable(*line) : readable(*line)) + "\n");
    }
    flush_output();
    if (keep_following) std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  if (summarises) json ? print(log_summary_json(summary)) : print_log_summary(summary);
  return 0;
}

}  // namespace cordon::cli
