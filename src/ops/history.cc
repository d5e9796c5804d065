#include "ops/history.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "ops/log.h"
#include "state/logs.h"
#include "state/turns.h"

namespace cordon::ops {
namespace {

constexpr size_t kMaxTurnItems = 1000;

TurnInfo describe_turn(const state::Turns& turns, const state::Turn& turn, bool is_running) {
  TurnInfo info{.number = {turn.number},
                .prompt = turn.prompt,
                .started = turn.started,
                .ended = turn.is_open && is_running ? 0 : turn.ended,
                .has_checkpoint = turn.before != 0,
                .file_count = turn.file_count,
                .has_git_changes = turn.moves_refs,
                .lines_added = turn.lines_added,
                .lines_removed = turn.lines_removed};
  for (state::Turn::File& file : turns.files_of(turn)) {
    if (info.files.size() < kMaxTurnItems)
      info.files.push_back({std::move(file.path), file.status});
  }
  return info;
}

bool is_decision(const std::string& event) {
  constexpr auto kEvents =
      std::to_array<std::string_view>({"network", "git", "file", "refusal", "answer", "limit"});
  return std::ranges::count(kEvents, event) > 0;
}

// Gathers the log's entries for one turn.
class TurnEntries {
 public:
  explicit TurnEntries(TurnInfo& turn) : turn_(turn) {}

  void add(const audit::LogEntry& entry) {
    const std::string event = entry.text("event");
    if (event == "command" || event == "tool") add_command(entry, event == "tool");
    if (is_decision(event)) add_decision(entry);
  }

 private:
  void add_command(const audit::LogEntry& entry, bool is_reported) {
    std::string line = is_reported ? entry.text("line") : shell_line(entry.texts("arguments"));
    std::vector<TurnCommand>& all = turn_.commands;
    // The log counts a reported command's repeats, and so loses their order.
    const auto same = is_reported ? std::ranges::find(all, line, &TurnCommand::line) : all.end();
    if (same != all.end()) {
      same->count += audit::count_in(entry);
    } else if (all.size() < kMaxTurnItems) {
      all.push_back({std::move(line), audit::time_of(entry), audit::count_in(entry), is_reported});
    }
  }

  void add_decision(const audit::LogEntry& entry) {
    std::vector<audit::LogEntry>& all = turn_.decisions;
    const std::string key = audit::without_common_fields(entry).json();
    if (const auto same = places_.find(key); same != places_.end()) {
      audit::LogEntry& first = all[same->second];
      first.add("count", audit::count_in(first) + audit::count_in(entry));
    } else if (size_t& taken = audit::is_denial(entry) ? denials_ : others_;
               taken < kMaxTurnItems / 2) {
      ++taken;
      places_[key] = all.size();
      all.push_back(audit::LogEntry(entry).add("count", audit::count_in(entry)));
    }
  }

  TurnInfo& turn_;
  std::map<std::string, size_t> places_;
  size_t denials_ = 0;
  size_t others_ = 0;
};

}  // namespace

std::vector<TurnInfo> list_turns(const Sandbox& sandbox) {
  const state::Turns turns(sandbox.directory());
  const bool is_running = sandbox.directory().is_running();
  std::vector<TurnInfo> all;
  for (const state::Turn& turn : turns.index().turns)
    all.push_back(describe_turn(turns, turn, is_running));
  if (all.empty()) return all;
  const Fd log = state::open_log_directory(sandbox.directory());
  const std::vector<LogSpan> spans = find_turn_spans(log, turns.index().turns);
  audit::LogReader reader(log);
  uint64_t seen = 0;
  for (size_t index = 0; index < all.size(); ++index) {
    TurnEntries entries(all[index]);
    for (std::optional<std::string> line; seen < spans[index].last && (line = reader.next());) {
      if (++seen < spans[index].first) continue;
      if (const auto entry = audit::LogEntry::parse(*line)) entries.add(*entry);
    }
  }
  return all;
}

}  // namespace cordon::ops
