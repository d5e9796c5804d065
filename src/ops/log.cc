#include "ops/log.h"

#include <algorithm>

#include "base/text.h"
#include "state/logs.h"

namespace cordon::ops {

FoundLog open_log(const SandboxAddress& address, bool last, const workspace::Notify& notify) {
  const plan::Place place = plan::find_place(address.workspace);
  const std::optional<state::StateDirectory> state = open_recovered_state(place, notify);
  const std::optional<policy::SandboxName> newest =
      state && last ? state::last_logged(*state) : std::nullopt;
  FoundLog log{newest.value_or(
      address.name.value_or(policy::SandboxName::default_for(place.workspace.path)))};
  if (state) log.directory = state::find_log(*state, log.name);
  if (!log.directory) {
    fail(
        "there is no log for {}; `cordon ls` lists the sandboxes, and `cordon log --last` shows "
        "the newest log",
        address.name ? log.name.text() : "this workspace's default sandbox");
  }
  log.sandbox = state::SandboxDirectory::open(*state, log.name);
  if (log.sandbox && !log.sandbox->is_running() && log.sandbox->claim_for_edit()) {
    state::note_lost_run(*log.sandbox, notify);
    log.sandbox->release();
  }
  return log;
}

std::vector<LogSpan> find_turn_spans(FdRef log, const std::vector<state::Turn>& turns) {
  std::vector<std::pair<uint64_t, int64_t>> starts;  // each run's first entry, and its time
  audit::LogReader reader(log);
  // Substring search is safe here: inside a JSON string, the quotes would be escaped.
  for (uint64_t number = 1; const std::optional<std::string> line = reader.next(); ++number) {
    if (line->find(R"("event":"start")") != std::string::npos)
      starts.emplace_back(
          number, audit::time_of(audit::LogEntry::parse(*line).value_or(audit::LogEntry())));
  }
  std::vector<LogSpan> spans;
  for (const state::Turn& turn : turns) {
    LogSpan span{turn.log_from + 1};
    for (const auto& [number, time] : starts) {
      if (time <= turn.started) span.first = std::max(span.first, number);
      if (time > turn.started) span.last = std::min(span.last, number - 1);
    }
    if (!spans.empty()) spans.back().last = std::min(spans.back().last, span.first - 1);
    spans.push_back(span);
  }
  return spans;
}

LogSpan find_turn_span(const FoundLog& log, TurnNumber turn) {
  if (!log.sandbox) fail("{} has been removed, and its turns with it", log.name.text());
  const state::Turns turns(*log.sandbox);
  const std::vector<state::Turn>& all = turns.index().turns;
  return find_turn_spans(log.directory, all).at(&turns.find(turn) - all.data());
}

bool LogFilter::takes(const audit::LogEntry& entry, uint64_t number) const {
  const auto has_text = [this](const Json& value) {
    return lower_case(value.is<std::string>() ? value.string() : value.dump()).find(text) !=
           std::string::npos;
  };
  const auto mentions_text = [&] {
    const audit::LogEntry own = audit::without_common_fields(entry);
    return has_text(join_strings(entry.texts("arguments"), " ")) ||
           std::ranges::any_of(own.fields.members(), has_text, &Fields::value_type::second);
  };
  return (!span || (number >= span->first && number <= span->last)) &&
         (events.empty() || events.contains(entry.text("event"))) &&
         (!only_denials || audit::is_denial(entry)) &&
         (since == 0 || audit::time_of(entry) >= since) && (text.empty() || mentions_text());
}

void forget_log_of(const policy::SandboxName& name) {
  if (const auto state =
          state::StateDirectory::open(plan::find_place(std::nullopt).state_directory.path))
    state::forget_log(*state, name);
}

}  // namespace cordon::ops
