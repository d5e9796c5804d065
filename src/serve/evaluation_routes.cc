// Cordon's own routes beside E2B's: a sandbox's patch, usage and log.
#include <algorithm>

#include "base/text.h"
#include "base/wall_clock.h"
#include "serve/repository_patch.h"
#include "serve/routes.h"
#include "serve/rpc.h"
#include "state/logs.h"
#include "sys/debug_log.h"

namespace cordon::serve {
namespace {

constexpr size_t kReplyPiece = 64 << 10;

// A sandbox of the caller's. Exactly one of the two members after the id is set.
struct Subject {
  std::string id;
  std::shared_ptr<Instance> instance;
  std::optional<EndedSandbox> ended;
};

Subject find_subject(Fleet& fleet, const Caller& caller, const std::string& id) {
  Subject subject{id, fleet.find(caller, id)};
  if (subject.instance && subject.instance->record()->state != InstanceRecord::State::gone)
    return subject;
  subject = {id, nullptr, fleet.ended().find(caller, id)};
  if (!subject.ended) refuse(404, "the sandbox {} was not found", id);
  return subject;
}

void for_each_entry(Fleet& fleet, const Subject& subject,
                    const std::function<void(const audit::LogEntry&)>& visit) {
  const Fd log =
      subject.ended ? Fd()
                    : state::find_log(fleet.fork_server().state(), policy::SandboxName(subject.id));
  if (!subject.ended && !log) refuse(404, "the sandbox {} was not found", subject.id);
  audit::LogReader reader =
      subject.ended ? fleet.ended().read_log(*subject.ended) : audit::LogReader(log);
  while (const std::optional<std::string> line = reader.next()) {
    if (const std::optional<audit::LogEntry> entry = audit::LogEntry::parse(*line)) visit(*entry);
  }
}

// A start's other fields tell of the host, such as where its hidden files are.
Json entry_for_client(const audit::LogEntry& entry) {
  constexpr auto kOfAStart = std::to_array<std::string_view>(
      {"seq", "time", "event", "name", "backend", "image", "image_id", "network", "limits"});
  const bool is_start = entry.text("event") == "start";
  Fields fields = entry.fields.members();
  std::erase_if(fields, [&](const auto& field) {
    return field.first == "hash" || (is_start && std::ranges::count(kOfAStart, field.first) == 0);
  });
  return fields;
}

void send_log(Exchange& exchange, Fleet& fleet, const Subject& subject) {
  const std::string given = exchange.parameter("after");
  const std::optional<int64_t> after = given.empty() ? 0 : parse_number<int64_t>(given);
  if (!after) refuse(400, "after must be the seq of an entry");
  std::string text;
  const auto flush = [&] {
    if (exchange.status() == 0) exchange.begin("application/x-ndjson");
    if (!text.empty()) exchange.send(std::exchange(text, {}));
  };
  for_each_entry(fleet, subject, [&](const audit::LogEntry& entry) {
    if (entry.number("seq") > *after) text += entry_for_client(entry).dump() + "\n";
    if (text.size() >= kReplyPiece) flush();
  });
  flush();
  exchange.end();
}

// What a log says of all of a sandbox's runs. A pause without memory ends one.
struct LoggedUsage {
  double wall_seconds = 0;
  std::optional<double> cpu_seconds = 0;  // unknown if a guest could not report
  int64_t largest_process_bytes = 0;
  uint64_t commands = 0;
  uint64_t denials = 0;
  int64_t open_since = 0;  // the start of a run that has not ended
  std::string cause;       // of the last run's end, unless it was asked to stop
  std::string message;

  void add(const audit::LogEntry& entry) {
    const auto seconds = [&](const char* key) -> std::optional<double> {
      const Json& value = entry.fields[key];
      return value.is<double>() ? std::optional(std::get<double>(value.value())) : std::nullopt;
    };
    const std::string event = entry.text("event");
    if (event == "command") ++commands;
    if (audit::is_denial(entry) && event != "limit") denials += audit::count_in(entry);
    if (event == "start") {
      open_since = audit::time_of(entry);
      cause = message = "";
    }
    if (event != "end") return;
    open_since = 0;
    wall_seconds += seconds("wall_seconds").value_or(0);
    const std::optional<double> cpu = seconds("cpu_seconds");
    cpu_seconds = cpu && cpu_seconds ? std::optional(*cpu + *cpu_seconds) : std::nullopt;
    largest_process_bytes = std::max(largest_process_bytes, entry.number("largest_process_bytes"));
    if (entry.text("outcome") == "exited") return;
    cause = entry.text("outcome");
    message = entry.text("message");
  }
};

std::optional<message::Measured> measure_now(Fleet& fleet, const InstanceRecord& record) {
  try {
    if (const auto live = fleet.fork_server().reach(record.started.run))
      return live->status(true).usage;
  } catch (const Error& error) {
    debug("cannot measure {}: {}", record.id, error.what());
  }
  return std::nullopt;
}

Json usage_of(Fleet& fleet, const Subject& subject) {
  const auto record = subject.instance ? subject.instance->record() : nullptr;
  // Asked first, so that the log has the end of a run that does not answer.
  const std::optional<message::Measured> now = record ? measure_now(fleet, *record) : std::nullopt;
  LoggedUsage usage;
  for_each_entry(fleet, subject, [&](const audit::LogEntry& entry) { usage.add(entry); });
  const int64_t created_at = record ? record->created_at : subject.ended.value().created_at;
  if (usage.open_since != 0 && now) {
    usage.wall_seconds +=
        static_cast<double>(wall_clock_now() - std::max(usage.open_since, created_at)) / 1e9;
    if (usage.cpu_seconds) *usage.cpu_seconds += static_cast<double>(now->cpu_microseconds) / 1e6;
  } else if (usage.open_since != 0) {
    usage.cpu_seconds.reset();
  }
  if (usage.cause.empty() && subject.ended) usage.cause = subject.ended->cause;
  const auto unless_empty = [](const std::string& text) {
    return text.empty() ? Json() : Json(text);
  };
  const char* state = "ended";
  if (record) state = record->state == InstanceRecord::State::running ? "running" : "paused";
  return Fields{
      {"sandboxID", subject.id},
      {"state", state},
      {"startedAt", format_time(created_at)},
      {"endedAt", unless_empty(subject.ended ? format_time(subject.ended->ended_at) : "")},
      {"cause", unless_empty(usage.cause)},
      {"message", unless_empty(usage.message)},
      {"wallSeconds", usage.wall_seconds},
      {"cpuSeconds", usage.cpu_seconds},
      {"memoryBytes", now ? now->memory_bytes : 0},
      {"largestProcessBytes", now ? Json() : Json(usage.largest_process_bytes)},
      {"commands", usage.commands},
      {"denials", usage.denials}};
}

void send_workspace_patch(Exchange& exchange, Fleet& fleet, const Caller& caller, Subject subject,
                          const fork_request::Patch& request) {
  const std::shared_ptr<Instance> instance = subject.instance;
  std::unique_lock pin = instance ? Fleet::pin(*instance) : std::unique_lock<std::mutex>();
  subject = find_subject(fleet, caller, subject.id);  // it may have ended meanwhile
  // A sandbox is removed at its end only if it has no changes.
  if (subject.ended && !fleet.fork_server().directory(subject.id)) {
    if (!request.since.empty() || subject.ended->had_changes)
      refuse(410, "the sandbox {} has ended, and its files have been removed", subject.id);
    return exchange.reply(200, kPatchType, "");
  }
  const std::string name = fleet.fork_server().ask(request);
  if (name.empty())
    refuse(413, "the changed files have more than the server's --max-upload of {} bytes",
           request.max_bytes);
  const std::optional<state::SandboxDirectory> directory =
      fleet.fork_server().directory(subject.id);
  const Fd patch = directory ? try_open(directory->fd(), name, O_RDONLY) : Fd();
  if (!directory || !patch) refuse(410, "the sandbox {} has just been removed", subject.id);
  remove_file(directory->fd(), name);
  pin = {};
  exchange.begin(kPatchType);
  std::array<char, kReplyPiece> buffer;
  for (std::string_view piece; !(piece = read_up_to(patch, buffer)).empty();) exchange.send(piece);
  exchange.end();
}

void send_patch(Exchange& exchange, Fleet& fleet, const Caller& caller, const Subject& subject) {
  const std::string label = exchange.parameter("since");
  const std::string path = exchange.parameter("repo");
  const std::string base = exchange.parameter("base");
  const std::shared_ptr<Instance> since = fleet.find_snapshot(caller, label);
  if (!label.empty() && !since) refuse(404, "the snapshot {} was not found", label);
  if (!base.empty() && (since || path.empty()))
    refuse(400, "`base` goes with `repo`, and not with `since`");
  if (base.starts_with('-') || base.find('\0') != std::string::npos)
    refuse(400, "`base` must name a commit");
  if (path.empty()) {
    return send_workspace_patch(exchange, fleet, caller, subject,
                                {caller.policy().policy, subject.id,
                                 since ? since->record()->id : "", fleet.settings().max_upload});
  }
  const auto record = subject.instance ? subject.instance->record() : nullptr;
  if (!record || record->state != InstanceRecord::State::running)
    refuse(409, "a repository's patch needs a running sandbox, and {} {}", subject.id,
           record ? "is paused" : "has ended");
  send_repository_patch(exchange, fleet, *subject.instance,
                        {.path = absolute_in(*record, path), .base = base, .since = since});
}

void drop_changes(Exchange& exchange, Fleet& fleet, const Subject& subject) {
  if (!subject.ended) refuse(409, "the sandbox {} has not ended; kill it first", subject.id);
  if (fleet.fork_server().directory(subject.id))
    fleet.fork_server().ask(fork_request::End{{subject.id}, fork_request::End::Removes::always});
  exchange.reply(204);
}

}  // namespace

bool route_evaluation(Exchange& exchange, Fleet& fleet, const Caller& caller) {
  const auto subject = [&] { return find_subject(fleet, caller, exchange.part()); };
  if (exchange.is("GET", "/sandboxes/*/patch")) {
    send_patch(exchange, fleet, caller, subject());
  } else if (exchange.is("DELETE", "/sandboxes/*/patch")) {
    drop_changes(exchange, fleet, subject());
  } else if (exchange.is("GET", "/sandboxes/*/usage")) {
    exchange.reply(200, usage_of(fleet, subject()));
  } else if (exchange.is("GET", "/sandboxes/*/log")) {
    send_log(exchange, fleet, subject());
  } else {
    return false;
  }
  return true;
}

}  // namespace cordon::serve
