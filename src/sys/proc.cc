#include "sys/proc.h"

#include <unistd.h>

#include <map>
#include <set>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "sys/files.h"
#include "sys/signals.h"

namespace cordon {
inline namespace sys {

namespace {

constexpr size_t kParentField = 1;
constexpr size_t kThreadsField = 17;
constexpr size_t kStartTimeField = 19;

std::string stat_field(FdRef directory, const std::string& path, size_t index) {
  const std::string text = try_read_file(directory, path).value_or("");
  const auto fields = stat_fields(text);
  return std::string(index < fields.size() ? fields[index] : "");
}

// /proc lists children per thread, so every thread's list is read.
void add_children(FdRef proc, const std::string& pid, std::vector<std::string>& descendants) {
  const Fd threads = try_open(proc, join(pid, "task"), kOpenDirectory);
  try {
    for (const DirectoryEntry& thread :
         threads ? list_directory(threads) : std::vector<DirectoryEntry>()) {
      const std::string list = try_read_file(threads, join(thread.name, "children")).value_or("");
      for (const std::string_view child : split(list, ' ')) descendants.emplace_back(child);
    }
  } catch (const Error&) {
    return;  // the process has just exited
  }
}

std::vector<std::string> descendants_of(FdRef proc, pid_t ancestor) {
  std::vector<std::string> descendants = {std::to_string(ancestor)};
  std::multimap<std::string, std::string> children;
  const bool has_lists = try_stat(proc, fmt::format("{0}/task/{0}/children", ancestor)).has_value();
  for (const std::string& pid : has_lists ? std::vector<std::string>() : processes_in(proc))
    children.emplace(parent_process(proc, pid), pid);
  for (size_t index = 0; index < descendants.size(); ++index) {
    const std::string parent = descendants[index];
    if (has_lists) add_children(proc, parent, descendants);
    while (auto child = children.extract(parent)) descendants.push_back(std::move(child.mapped()));
  }
  descendants.erase(descendants.begin());
  return descendants;
}

}  // namespace

std::vector<std::string> processes_in(FdRef proc, pid_t ancestor) {
  if (ancestor != 0) return descendants_of(proc, ancestor);
  std::vector<std::string> pids;
  for (DirectoryEntry& entry : list_directory(proc)) {
    if (parse_number<int>(entry.name)) pids.push_back(std::move(entry.name));
  }
  return pids;
}

std::string parent_process(FdRef proc, const std::string& pid) {
  return stat_field(proc, join(pid, "stat"), kParentField);
}

char thread_state(pid_t thread) {
  const std::string state =
      stat_field(kCurrentDirectory, fmt::format("/proc/{0}/task/{0}/stat", thread), 0);
  return state.empty() || state == "X" ? kExitedState : state.front();
}

uint64_t start_time_of(FdRef proc, const std::string& pid) {
  return parse_number<uint64_t>(stat_field(proc, join(pid, "stat"), kStartTimeField)).value_or(0);
}

uint64_t threads_beneath(FdRef proc, pid_t ancestor) {
  uint64_t count = 0;
  for (const std::string& pid : descendants_of(proc, ancestor))
    count += parse_number<uint64_t>(stat_field(proc, join(pid, "stat"), kThreadsField)).value_or(0);
  return count;
}

// A PID may have been reused since it was listed, so each process's parent is checked again through
// the /proc descriptor that is then signalled.
void signal_descendants(int number) {
  const Fd proc = open_file(kCurrentDirectory, "/proc", kOpenDirectory);
  const std::vector<std::string> listed = descendants_of(proc, getpid());
  std::set<std::string> parents(listed.begin(), listed.end());
  parents.insert(std::to_string(getpid()));
  for (const std::string& pid : listed) {
    const Fd process = try_open(proc, pid, kOpenDirectory);
    if (process && parents.contains(stat_field(process, "stat", kParentField)))
      signal_process(process, number);
  }
}

std::vector<std::string_view> stat_fields(const std::string& text) {
  const size_t name_end = text.rfind(')');
  if (name_end == std::string::npos) return {};
  return split(std::string_view(text).substr(name_end + 1), ' ');
}

double cpu_seconds_in(FdRef proc, pid_t ancestor) {
  // utime, stime, cutime and cstime: the process's own time, and that of its reaped children.
  constexpr size_t kFirstTime = 11;
  constexpr size_t kTimes = 4;
  uint64_t ticks = 0;
  for (const std::string& pid : processes_in(proc, ancestor)) {
    const std::string text = try_read_file(proc, join(pid, "stat")).value_or("");
    const auto fields = stat_fields(text);
    for (size_t index = kFirstTime; index < std::min(fields.size(), kFirstTime + kTimes); ++index) {
      ticks += parse_number<uint64_t>(fields[index]).value_or(0);
    }
  }
  return static_cast<double>(ticks) / static_cast<double>(sysconf(_SC_CLK_TCK));
}

bool may_have_children(pid_t pid) {
  return try_read_file(kCurrentDirectory, fmt::format("/proc/{0}/task/{0}/children", pid)) != "";
}

}  // namespace sys
}  // namespace cordon
