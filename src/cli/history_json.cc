#include "cli/history_json.h"

#include "base/text.h"

namespace cordon::cli {
namespace {

Json fractional_seconds(int64_t time) {
  const int64_t milliseconds = time / 1'000'000;
  return time == 0 ? Json() : Json(static_cast<double>(milliseconds) / 1000);
}

Json counts_json(const ops::LogSummary::Counts& counts) {
  return Json::Object(counts.begin(), counts.end());
}

}  // namespace

Json turn_json(const ops::TurnInfo& turn) {
  Json files = Json::array();
  for (const ops::TurnFile& file : turn.files) {
    Json entry = {{"path", file.path}, {"status", std::string(1, file.status)}};
    if (!is_utf8(file.path)) entry.set("path_hex", to_hex(file.path));
    files.push_back(std::move(entry));
  }
  Json commands = Json::array();
  for (const ops::TurnCommand& command : turn.commands) {
    commands.push_back({{"line", command.line},
                        {"time", fractional_seconds(command.time)},
                        {"count", command.count},
                        {"reported", command.is_reported}});
  }
  Json denied = Json::array();
  Json others = Json::array();
  for (const audit::LogEntry& entry : turn.decisions)
    (audit::is_denial(entry) ? denied : others).push_back(entry.fields);
  return {{"turn", turn.number.value},
          {"prompt", turn.prompt.empty() ? Json() : Json(turn.prompt)},
          {"started", fractional_seconds(turn.started)},
          {"ended", fractional_seconds(turn.ended)},
          {"checkpoint", turn.has_checkpoint},
          {"files", files},
          {"file_count", turn.file_count},
          {"git", turn.has_git_changes},
          {"lines", Json{{"added", turn.lines_added}, {"removed", turn.lines_removed}}},
          {"commands", commands},
          {"denials", denied},
          {"other_decisions", others}};
}

std::string history_json(const std::vector<ops::TurnInfo>& turns) {
  Json all = Json::array();
  for (const ops::TurnInfo& turn : turns) all.push_back(turn_json(turn));
  return Json().set("turns", all).dump(2) + "\n";
}

std::string log_summary_json(const ops::LogSummary& summary) {
  const Json all = {{"entries", summary.entries},
                    {"first", summary.entries == 0 ? Json() : Json(summary.first_time)},
                    {"last", summary.entries == 0 ? Json() : Json(summary.last_time)},
                    {"denied", counts_json(summary.denied)},
                    {"allowed", counts_json(summary.allowed)},
                    {"secrets", counts_json(summary.secrets)},
                    {"programs", counts_json(summary.programs)},
                    {"events", counts_json(summary.events)}};
  return all.dump(2) + "\n";
}

}  // namespace cordon::cli
