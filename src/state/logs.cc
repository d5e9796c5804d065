#include "state/logs.h"

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "sys/tree.h"

namespace cordon::state {
namespace {

constexpr const char* kOwnLog = "log";
constexpr const char* kKeptLogs = "logs";

int64_t written_at(FdRef parent, const std::string& log_directory) {
  return nanoseconds(
      try_stat(parent, join(log_directory, audit::kLogLines)).value_or(Stat{}).st_mtim);
}

// Oldest first.
std::vector<std::pair<int64_t, std::string>> dated_logs(FdRef kept) {
  std::vector<std::pair<int64_t, std::string>> logs;
  for (const DirectoryEntry& entry :
       kept.get() >= 0 ? list_directory(kept) : std::vector<DirectoryEntry>())
    logs.emplace_back(written_at(kept, entry.name), entry.name);
  std::ranges::sort(logs);
  return logs;
}

// Prunes in batches, so that most runs do not pay for it.
void prune(FdRef kept) {
  constexpr size_t kMaxCount = 250;
  constexpr size_t kLeft = 200;
  // On most file systems, a directory has a link for each subdirectory, and two more.
  const nlink_t links = stat_of(kept).st_nlink;
  if ((links >= 2 ? links - 2 : list_directory(kept).size()) <= kMaxCount) return;
  const auto logs = dated_logs(kept);
  for (size_t index = 0; index + kLeft < logs.size(); ++index)
    remove_tree(kept, logs[index].second);
}

// Renames the log of an earlier sandbox with the same name, by adding a random suffix.
void set_aside(FdRef kept, const std::string& name) {
  renameat(kept.get(), name.c_str(), kept.get(),
           (name.substr(0, 57) + "." + random_hex(3)).c_str());
}

// A running server removes its own links much sooner.
void forget_ended_logs(const StateDirectory& state, int64_t time) {
  const Fd ended = try_open(state.fd(), kEndedLogs, kOpenDirectory);
  if (!ended) return;
  walk_tree(ended,
            [&](FdRef parent, const std::string& name, const std::string&, const Stat& status) {
              if (S_ISREG(status.st_mode) && nanoseconds(status.st_mtim) <= time)
                remove_file(parent, name);
              return true;
            });
}

void warn_of(const Error& error, const workspace::Notify& notify) {
  notify(fmt::format("warning: the audit log lacks an entry: {}", error.what()));
}

}  // namespace

Fd open_log_directory(const SandboxDirectory& directory) {
  if (Fd log = try_open(directory.fd(), kOwnLog, O_PATH | O_DIRECTORY)) return log;
  make_directory(directory.fd(), kOwnLog, S_IRWXU);
  return open_file(directory.fd(), kOwnLog, O_PATH | O_DIRECTORY);
}

void note_in_log(FdRef log_directory, const audit::LogEntry& entry,
                 const workspace::Notify& notify) {
  try {
    audit::AuditLog(log_directory).append({entry});
  } catch (const Error& error) {
    warn_of(error, notify);
  }
}

void note_in_log(const SandboxDirectory& directory, const audit::LogEntry& entry,
                 const workspace::Notify& notify) {
  try {
    note_in_log(open_log_directory(directory), entry, notify);
  } catch (const Error& error) {
    warn_of(error, notify);
  }
}

void note_lost_run(const SandboxDirectory& directory, const workspace::Notify& notify) {
  const Fd log = try_open(directory.fd(), kOwnLog, O_PATH | O_DIRECTORY);
  if (!log || !audit::stored_head(log).value_or(audit::LogHead()).is_running) return;
  note_in_log(log,
              audit::LogEntry("end")
                  .add("outcome", "lost")
                  .add("message", "its supervisor was killed, or the machine went down"),
              notify);
}

// The sandbox is removed even if the disk is too full to retain its log.
void retire(SandboxDirectory& directory) {
  const std::string path = join(directory.state_path(), kKeptLogs);
  try {
    if (try_stat(directory.fd(), kOwnLog)) {
      note_lost_run(directory, [](const std::string&) {});
      make_directories(path, S_IRWXU);
      const Fd kept = open_file(kCurrentDirectory, path, kOpenDirectory);
      set_aside(kept, directory.name().text());
      check(renameat(directory.fd().get(), kOwnLog, kept.get(), directory.name().text().c_str()),
            "keep the log");
      prune(kept);
    }
  } catch (const Error&) {
    return directory.remove();
  }
  directory.remove();
}

LastRun read_last_run(const SandboxDirectory& directory) {
  const Fd log = try_open(directory.fd(), kOwnLog, O_PATH | O_DIRECTORY);
  if (!log) return {};
  LastRun last{.head = audit::stored_head(log)};
  audit::LogReader reader(log);
  bool is_copy = false;
  // Substring search is safe here: inside a JSON string, the quotes would be escaped.
  while (const std::optional<std::string> line = reader.next()) {
    if (line->find(R"("event":"start")") != std::string::npos) {
      is_copy = line->find(R"("for_copy":true)") != std::string::npos;
      if (!is_copy) last = {audit::LogEntry::parse(*line), {}, last.head};
    }
    if (!is_copy && line->find(R"("event":"end")") != std::string::npos)
      last.end = audit::LogEntry::parse(*line);
  }
  return last;
}

Fd find_log(const StateDirectory& state, const policy::SandboxName& name) {
  const std::string own = join(sandbox_path(state.path(), name.text()), kOwnLog);
  if (Fd log = try_open(kCurrentDirectory, own, O_PATH | O_DIRECTORY)) return log;
  return try_open(state.fd(), join(kKeptLogs, name.text()), O_PATH | O_DIRECTORY);
}

std::optional<policy::SandboxName> last_logged(const StateDirectory& state) {
  auto logs = dated_logs(try_open(state.fd(), kKeptLogs, kOpenDirectory));
  for (const std::string& name : state.sandbox_names())
    logs.emplace_back(
        written_at(kCurrentDirectory, join(sandbox_path(state.path(), name), kOwnLog)), name);
  const auto last = std::ranges::max_element(logs);
  return last != logs.end() && last->first > 0 ? std::optional(policy::SandboxName(last->second))
                                               : std::nullopt;
}

size_t forget_log(const StateDirectory& state, const policy::SandboxName& name) {
  const Fd kept = try_open(state.fd(), kKeptLogs, kOpenDirectory);
  if (!kept || !try_stat(kept, name.text())) return 0;
  remove_tree(kept, name.text());
  return 1;
}

size_t forget_logs_before(const StateDirectory& state, int64_t time, bool dry_run) {
  const Fd kept = try_open(state.fd(), kKeptLogs, kOpenDirectory);
  if (!dry_run) forget_ended_logs(state, time);
  size_t count = 0;
  for (const auto& [written, name] : dated_logs(kept)) {
    if (written > time) break;
    if (!dry_run) remove_tree(kept, name);
    ++count;
  }
  return count;
}

}  // namespace cordon::state
