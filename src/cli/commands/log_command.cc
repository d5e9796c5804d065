#include <algorithm>
#include <thread>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/log_text.h"
#include "cli/output.h"
#include "cli/target.h"
#include "ops/log.h"

namespace cordon::cli {
namespace {

Colour colour_of(const audit::LogEntry& entry) {
  const std::string event = entry.text("event");
  if (entry.text("decision") == "denied" || event == "file" || event == "limit") return Colour::red;
  if (event == "request" || event == "secret" || event == "flood") return Colour::yellow;
  return event == "start" || event == "end" || event == "command" ? Colour::bold : Colour::plain;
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
  parser.flag("verify", "check that no entry was edited, removed or cut off", verifies);
  parser.option("head", "HASH", "verify, and check that the log contains this hash from a report",
                [&](const std::string& hash) {
                  if (hash.size() != audit::LogHead().hash.size())
                    fail("a hash has 64 hexadecimal digits");
                  known_hash = lower_case(hash);
                  verifies = true;
                });
  parser.flag("json", "print JSON Lines as they are stored; with --verify, the result", json);
  const Target target = Target::parse(parser, arguments, Target::Dot::is_default);
  if (last && target.address.name) fail("give a name or --last, not both");
  if (follows && verifies) fail("give --follow or --verify, not both");
  ops::FoundLog log = ops::open_log(target.address, last, print_notice);
  if (verifies) return verify_log(log, known_hash, json);

  audit::LogReader reader(log.directory);
  for (bool keep_following = true; keep_following;) {
    keep_following = follows && log.sandbox && log.sandbox->is_running();
    while (const std::optional<std::string> line = reader.next())
      print((json ? printable(*line) : readable(*line)) + "\n");
    flush_output();
    if (keep_following) std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  return 0;
}

}  // namespace cordon::cli
