#include "serve/templates/replies.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "serve/routes.h"
#include "serve/rpc.h"

namespace cordon::serve {
namespace {

constexpr auto kLogLevelNames = std::to_array<std::string_view>({"debug", "info", "warn", "error"});
constexpr int64_t kMaxLogPage = 100;

std::string_view status_name(const BuildRecord& build) {
  return std::to_array<std::string_view>({"waiting", "building", "ready", "error", "ready"})
      .at(static_cast<size_t>(build.status));
}

Json time_or_null(int64_t time) { return time == 0 ? Json() : Json(format_time(time)); }

Json identify_template(const TemplateRecord& record) {
  return Fields{{"templateID", record.id},
                {"public", false},
                {"aliases", Json::List{record.name}},
                {"names", Json::List{record.name}}};
}

Json describe_template(const TemplateRecord& record) {
  int64_t updated_at = record.created_at;
  for (const BuildRecord& build : record.builds)
    updated_at = std::max({updated_at, build.created_at, build.finished_at});
  return identify_template(record).update({{"createdAt", format_time(record.created_at)},
                                           {"updatedAt", format_time(updated_at)},
                                           {"lastSpawnedAt", time_or_null(record.spawned_at)},
                                           {"spawnCount", record.spawn_count}});
}

Json describe_build_resources(const BuildRecord& build) {
  return Fields{{"buildID", build.id},
                {"cpuCount", (build.cpus + 999) / 1000},
                {"memoryMB", build.memory >> 20U},
                {"diskSizeMB", build.image_bytes >> 20U},
                {"envdVersion", kEnvdVersion}};
}

int64_t count_parameter(const Exchange& exchange, const char* name, int64_t default_value) {
  const std::string text = exchange.parameter(name);
  const int64_t value = text.empty() ? default_value : parse_number<int64_t>(text).value_or(-1);
  if (value < 0) refuse(400, "{} must be a whole number", name);
  return value;
}

Json describe_log_line(const BuildLogLine& line) {
  return Fields{{"timestamp", format_time(line.time)},
                {"level", kLogLevelNames.at(static_cast<size_t>(line.level))},
                {"step", line.step},
                {"message", line.text}};
}

Json::List page_of_log(const Exchange& exchange, const BuildLogLines& log, int64_t skipped) {
  const std::string name = exchange.parameter("level");
  const auto* level = std::ranges::find(kLogLevelNames, name.empty() ? "debug" : name);
  if (level == kLogLevelNames.end()) refuse(400, "level must be debug, info, warn or error");
  const int64_t limit = std::min(count_parameter(exchange, "limit", kMaxLogPage), kMaxLogPage);
  Json::List page;
  for (const BuildLogLine& line : log) {
    if (std::ssize(page) == limit) break;
    if (static_cast<int>(line.level) >= level - kLogLevelNames.begin() && skipped-- <= 0)
      page.push_back(describe_log_line(line));
  }
  return page;
}

Json describe_build_failure(const BuildRecord& build, const BuildLogLines& log) {
  constexpr size_t kLastLines = 20;
  Json::List lines;
  for (size_t at = log.size() - std::min(log.size(), kLastLines); at < log.size(); ++at) {
    if (log[at].step == build.failed_step) lines.push_back(describe_log_line(log[at]));
  }
  Json reason = Fields{{"message", build.failure}, {"logEntries", lines}};
  return build.failed_step.empty() ? reason : reason.set("step", build.failed_step);
}

}  // namespace

Json describe_requested_build(const TemplateRecord& record) {
  const BuildRecord& build = record.builds.back();
  return identify_template(record).update({{"buildID", build.id}, {"tags", build.tags}});
}

Json describe_listed_template(const TemplateRecord& record) {
  const BuildRecord* ready = record.find_ready(kDefaultTag);
  const BuildRecord& build = ready != nullptr ? *ready : record.builds.back();
  return describe_template(record)
      .update(describe_build_resources(build))
      .update({{"createdBy", Json()},
               {"buildCount", record.build_count},
               {"buildStatus", status_name(build)}});
}

Json describe_template_with_builds(const TemplateRecord& record) {
  Json::List builds;
  for (const BuildRecord& build : record.builds) {
    Json described = describe_build_resources(build).update(
        {{"status", status_name(build)},
         {"createdAt", format_time(build.created_at)},
         {"updatedAt", format_time(std::max(build.created_at, build.finished_at))}});
    if (build.is_finished()) described.set("finishedAt", format_time(build.finished_at));
    builds.insert(builds.begin(), std::move(described));
  }
  return describe_template(record).set("builds", builds);
}

Json describe_tags(const TemplateRecord& record) {
  Json::List tags;
  for (const TemplateRecord::Tag& tag : record.tags) {
    tags.emplace_back(Fields{
        {"tag", tag.name}, {"buildID", tag.build}, {"createdAt", format_time(tag.assigned_at)}});
  }
  return tags;
}

Json describe_build_status(const Exchange& exchange, const TemplateRecord& record,
                           const BuildRecord& build, const BuildLogLines& log) {
  const Json::List entries = page_of_log(exchange, log, count_parameter(exchange, "logsOffset", 0));
  Json::List texts;
  for (const Json& entry : entries) texts.push_back(entry["message"]);
  Json reply = Fields{{"templateID", record.id},
                      {"buildID", build.id},
                      {"status", status_name(build)},
                      {"logs", texts},
                      {"logEntries", entries}};
  if (build.status == BuildRecord::Status::failed)
    reply.set("reason", describe_build_failure(build, log));
  return reply;
}

// The cursor is a time in milliseconds.
Json describe_build_log(const Exchange& exchange, BuildLogLines log) {
  const bool is_backward = exchange.parameter("direction") == "backward";
  const int64_t cursor = count_parameter(exchange, "cursor", is_backward ? INT64_MAX : 0);
  std::erase_if(log, [&](const BuildLogLine& line) {
    const int64_t time = line.time / 1'000'000;
    return is_backward ? time > cursor : time < cursor;
  });
  if (is_backward) std::ranges::reverse(log);
  return Fields{{"logs", page_of_log(exchange, log, 0)}};
}

}  // namespace cordon::serve
