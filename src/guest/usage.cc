#include "guest/usage.h"

#include <sys/resource.h>
#include <sys/statfs.h>

#include "base/path.h"
#include "base/text.h"
#include "guest/process_tree.h"
#include "sys/files.h"
#include "sys/proc.h"

namespace cordon::guest {
namespace {

uint64_t microseconds_of(const rusage& usage) {
  return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1'000'000 + usage.ru_utime.tv_usec +
         usage.ru_stime.tv_usec;
}

bool& reports_oom_kills() {
  static bool is_on = false;
  return is_on;
}

}  // namespace

message::Measured measure_usage(const std::string& directory) {
  const Fd proc = open_file(kCurrentDirectory, "/proc", kOpenDirectory);
  message::Measured usage{static_cast<uint64_t>(cpu_seconds_in(proc, process_tree_root()) * 1e6)};
  if (rusage reaped{}; process_tree_root() != 0 && getrusage(RUSAGE_CHILDREN, &reaped) == 0)
    usage.cpu_microseconds += microseconds_of(reaped);
  for (const std::string& pid : processes_in(proc, process_tree_root())) {
    if (pid == "1") continue;
    ++usage.processes;
    // Prefer Pss, which apportions shared pages. It is unreadable for a process that is not
    // dumpable.
    std::string text = try_read_file(proc, join(pid, "smaps_rollup")).value_or("");
    const bool has_pss = keyed_number(text, "Pss:") != 0;
    if (!has_pss) text = try_read_file(proc, join(pid, "status")).value_or("");
    usage.memory_bytes += keyed_number(text, has_pss ? "Pss:" : "VmRSS:") * 1024;
    usage.cached_bytes += keyed_number(text, has_pss ? "Pss_File:" : "RssFile:") * 1024;
  }
  if (struct statfs space{}; statfs(directory.c_str(), &space) == 0) {
    usage.disk_used = (space.f_blocks - space.f_bfree) * space.f_bsize;
    usage.disk_total = space.f_blocks * space.f_bsize;
  }
  return usage;
}

void report_oom_kills() { reports_oom_kills() = true; }

void add_usage(message::Exited& report) {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  report.cpu_microseconds = microseconds_of(usage);
  report.largest_process_bytes = usage.ru_maxrss * 1024;
  if (reports_oom_kills())
    report.oom_kills =
        keyed_number(try_read_file(kCurrentDirectory, "/proc/vmstat").value_or(""), "oom_kill ");
}

}  // namespace cordon::guest
