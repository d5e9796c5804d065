#include "ops/log_summary.h"

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"

namespace cordon::ops {
namespace {

void count_subject(LogSummary::Counts& counts, const std::string& subject, uint64_t count) {
  constexpr size_t kMaxSubjects = 10'000;
  counts[counts.size() < kMaxSubjects || counts.contains(subject) ? subject : ""] += count;
}

// Empty unless the entry is about a command.
std::string program_in(const std::string& event, const audit::LogEntry& entry) {
  if (event == "program") return std::string(base_name(entry.text("path")));
  if (event == "command" && !entry.texts("arguments").empty())
    return std::string(base_name(entry.texts("arguments").front()));
  const std::string line(event == "tool" ? trim(entry.text("line")) : "");
  return std::string(base_name(line.substr(0, line.find_first_of(" \t\n;"))));
}

std::string subject_in(const std::string& event, const audit::LogEntry& entry) {
  if (event == "network" && entry.find("inbound") != nullptr)
    return fmt::format("the published port {}", entry.number("port"));
  if (event == "network") return fmt::format("{}:{}", entry.text("host"), entry.number("port"));
  if (event == "git")
    return std::string(trim(fmt::format("git {} {}", entry.text("action"), entry.text("remote"))));
  if (event == "file") return fmt::format("{} of {}", entry.text("access"), entry.text("path"));
  if (event == "limit") return "the limit " + entry.text("limit");
  return event == "refusal" ? "$ " + entry.text("line") : entry.text("destination");
}

}  // namespace

void LogSummary::add(const audit::LogEntry& entry) {
  const std::string event = entry.text("event");
  const uint64_t count = audit::count_in(entry);
  last_time = entry.text("time");
  if (entries++ == 0) first_time = last_time;
  count_subject(events, event, count);
  if (const std::string program = program_in(event, entry); !program.empty())
    count_subject(programs, program, count);
  if (audit::is_denial(entry)) count_subject(denied, subject_in(event, entry), count);
  if (entry.text("decision") == "allowed") count_subject(allowed, subject_in(event, entry), count);
  if (event == "secret")
    count_subject(secrets, fmt::format("{} to {}", entry.text("name"), entry.text("host")), count);
}

}  // namespace cordon::ops
