#include "cli/log_text.h"

#include "base/error.h"
#include "base/text.h"
#include "protocol/gateway_setup.h"

namespace cordon::cli {
namespace {

std::string after(std::string_view mark, const std::string& text) {
  return text.empty() ? "" : std::string(mark) + text;
}

std::string subject_of(const audit::LogEntry& entry) {
  if (entry.find("inbound") != nullptr)
    return fmt::format("a connection to the published port {}", entry.number("port"));
  return protocol::Incident{true, entry.text("host"), static_cast<uint16_t>(entry.number("port")),
                            entry.text("method"), entry.text("path")}
      .subject();
}

std::string describe_start(const audit::LogEntry& entry) {
  return fmt::format("{} in {}, {}; network {}{}{}", entry.text("backend"), entry.text("workspace"),
                     entry.text("mode"), entry.text("network"),
                     after(": ", join_strings(entry.texts("allow"), ", ")),
                     after("; secrets: ", join_strings(entry.texts("secrets"), ", ")));
}

std::string describe_end(const audit::LogEntry& entry) {
  std::string text = entry.text("outcome");
  if (entry.find("exit_code") != nullptr)
    text += fmt::format(", status {}", entry.number("exit_code"));
  if (entry.find("changes") != nullptr)
    text += ", " + count_of(entry.number("changes"), "staged change");
  return text + after(": ", entry.text("message"));
}

// The generic format, which also covers events that only a newer Cordon writes.
std::string list_fields(const audit::LogEntry& entry) {
  std::vector<std::string> parts;
  for (const auto& [key, value] : entry.fields.members()) {
    if (!is_common_field(key) && key != "count") parts.push_back(key + ": " + value_text(value));
  }
  return join_strings(parts, "; ");
}

std::string describe_once(const audit::LogEntry& entry) {
  const std::string event = entry.text("event");
  const auto text = [&](std::string_view key) { return entry.text(key); };
  if (event == "start") return describe_start(entry);
  if (event == "end") return describe_end(entry);
  if (event == "command")
    return fmt::format("#{} {}", entry.number("command"), shell_line(entry.texts("arguments")));
  if (event == "prompt") return text("text");
  if (event == "tool") return text("line");
  if (event == "exit")
    return fmt::format("#{} status {}{}", entry.number("command"), entry.number("exit_code"),
                       after(": ", text("message")));
  if (event == "network")
    return text("decision") + " " + subject_of(entry) + after(" at ", text("address")) +
           after(": ", text("reason"));
  if (event == "git")
    return text("decision") + after(" ", text("action")) + after(" ", text("remote")) +
           after(" at ", text("url")) + after(", ", text("subject")) + after(": ", text("reason"));
  if (event == "publish") return fmt::format("port {} at {}", entry.number("port"), text("url"));
  if (event == "secret") return text("name") + " sent with " + subject_of(entry);
  if (event == "program" && text("path").empty())
    return "unknown, as the calling process is not dumpable";
  if (event == "program") return text("path") + after(": ", shell_line(entry.texts("arguments")));
  if (event == "file")
    return fmt::format("denied {} of {}{}", text("access"), text("path"),
                       after(": ", text("reason")));
  if (event == "request")
    return fmt::format("{} waits for approval as request {}", text("destination"), text("id"));
  if (event == "answer") {
    const bool is_yes = entry.fields["approved"] == Json(true);
    return fmt::format("{} {} (by {})", is_yes ? "approved" : "refused", text("destination"),
                       text("by"));
  }
  if (event == "stop" && text("by") == "copy") return "the copy has finished";
  if (event == "stop")
    return text("by") == "stop" ? "asked for by the user" : "asked for by a signal";
  if (event == "limit") return text("limit") + after(": ", text("message"));
  if (event == "flood")
    return fmt::format("too many '{}' entries, so they are only counted", text("kind"));
  return list_fields(entry);
}

}  // namespace

bool is_common_field(std::string_view key) {
  return key == "seq" || key == "time" || key == "event" || key == "hash";
}

std::string value_text(const Json& value) {
  if (value.is<std::string>()) return value.string();
  if (value.is<double>()) return fmt::format("{}", std::get<double>(value.value()));
  if (!value.is<Json::List>()) return value.is_null() ? "" : value.dump();
  std::vector<std::string> parts;
  for (const Json& item : value.items())
    parts.push_back(item.is<std::string>() ? item.string() : item.dump());
  return join_strings(parts, ", ");
}

std::string describe_entry(const audit::LogEntry& entry) {
  const int64_t count = entry.number("count");
  return describe_once(entry) + (count > 1 ? fmt::format("  ({} times)", count) : "");
}

}  // namespace cordon::cli
