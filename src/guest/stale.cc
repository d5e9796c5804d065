#include "guest/stale.h"

#include <sys/syscall.h>

#include <algorithm>

#include "base/text.h"
#include "guest/tracing.h"
#include "sys/files.h"
#include "sys/proc.h"

namespace cordon::guest {
namespace {

// Reads mountinfo, because statfs on 9p reports the type of the host's file system.
bool is_on_9p(const SeccompNotification& call) {
  const std::string fdinfo =
      read_file(kCurrentDirectory,
                fmt::format("/proc/{}/fdinfo/{}", call.pid, static_cast<int>(call.arguments[0])));
  const std::string prefix = fmt::format("{} ", keyed_number(fdinfo, "mnt_id:"));
  const std::string mounts =
      read_file(kCurrentDirectory, fmt::format("/proc/{}/mountinfo", call.pid));
  return std::ranges::any_of(split(mounts, '\n'), [&](std::string_view line) {
    return line.starts_with(prefix) && line.find(" - 9p ") != std::string_view::npos;
  });
}

}  // namespace

bool changes_stale_file(const SeccompNotification& call) noexcept {
  const bool is_by_descriptor = call.number == SYS_ftruncate || call.number == SYS_fchmod ||
                                call.number == SYS_fchown ||
                                (call.number == SYS_utimensat && call.arguments[1] == 0);
  if (!is_by_descriptor) return false;
  try {
    const std::string path =
        read_link(kCurrentDirectory, proc_fd_path(call, static_cast<int>(call.arguments[0])));
    return path.ends_with(" (deleted)") && is_on_9p(call) && !try_stat(kCurrentDirectory, path);
  } catch (const std::exception&) {
    return false;  // no such descriptor, or the caller is not dumpable
  }
}

}  // namespace cordon::guest
