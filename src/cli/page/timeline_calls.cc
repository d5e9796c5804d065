#include <algorithm>
#include <map>

#include "cli/history_json.h"
#include "cli/log_text.h"
#include "cli/page/calls.h"
#include "ops/history.h"
#include "protocol/gateway_setup.h"
#include "state/logs.h"

namespace cordon::cli {
namespace {

// `rule` is what `cordon allow` takes. Any other remedy needs a new start.
Json decision_of(audit::LogEntry entry) {
  const bool is_outgoing = entry.text("event") == "network" && entry.find("inbound") == nullptr;
  const uint64_t count = audit::count_in(entry);
  const std::vector<std::string> remedy = entry.texts("remedy");
  const protocol::Incident incident{true, entry.text("host"),
                                    static_cast<uint16_t>(entry.number("port")),
                                    entry.text("method"), entry.text("path")};
  const std::string reason = is_outgoing ? entry.text("reason") : "";
  const bool has_failed = entry.text("decision") == "failed";
  return {{"event", entry.text("event")},
          {"decision", is_denial(entry) ? "denied" : (has_failed ? "failed" : "allowed")},
          {"subject", is_outgoing ? incident.subject() : describe_entry(entry.add("count", 1))},
          {"reason", reason.empty() ? Json() : Json(reason)},
          {"rule", remedy.size() == 2 && remedy[0] == "--allow" ? Json(remedy[1]) : Json()},
          {"count", count},
          {"time", entry.text("time")}};
}

Json timeline_entry_of(const ops::TurnInfo& turn) {
  Json decisions = Json::array();
  for (const audit::LogEntry& entry : turn.decisions) decisions.push_back(decision_of(entry));
  return turn_json(turn).update({{"number", turn.number.value},
                                 {"has_checkpoint", turn.has_checkpoint},
                                 {"decisions", decisions}});
}

}  // namespace

std::string page_history(const PageCall& call) {
  Json turns = Json::array();
  for (const ops::TurnInfo& turn : ops::list_turns(call.sandbox))
    turns.push_back(timeline_entry_of(turn));
  return Json().set("turns", std::move(turns)).dump();
}

std::string page_decisions(const PageCall& call) {
  constexpr size_t kMaxListed = 500;
  // By decision and subject: the last entry's place in the log, and that entry with the sum.
  std::map<std::string, std::pair<size_t, Json>> merged;
  audit::LogReader reader(state::open_log_directory(call.sandbox.directory()));
  for (size_t place = 0; const std::optional<std::string> line = reader.next(); ++place) {
    const std::optional<audit::LogEntry> entry = audit::LogEntry::parse(*line);
    if (!entry || (entry->find("decision") == nullptr && !is_denial(*entry))) continue;
    Json decision = decision_of(*entry);
    auto& [last, sum] = merged[decision.text("decision") + decision.text("subject")];
    decision.set("count", decision.number("count", 0, INT64_MAX) +
                              (sum.is_null() ? 0 : sum.number("count", 0, INT64_MAX)));
    last = place;
    sum = std::move(decision);
  }
  std::map<size_t, Json, std::greater<>> newest_first;
  for (auto& [key, each] : merged) newest_first.emplace(std::move(each));
  Json list = Json::array();
  for (auto& [place, decision] : newest_first) {
    if (list.items().size() < kMaxListed) list.push_back(std::move(decision));
  }
  const std::unique_ptr<client::LiveSandbox> live = call.sandbox.reach();
  return Json(
             {{"decisions", list},
              {"added_rules", live ? live->status(false).added_rules : std::vector<std::string>()}})
      .dump();
}

}  // namespace cordon::cli
