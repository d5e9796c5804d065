#include "guest/host_events.h"

#include <sys/resource.h>

#include <array>

#include "base/error.h"
#include "sys/files.h"

namespace cordon::guest {

void HostEvents::keep_watched_directory(const SeccompNotification& call) noexcept {
  try {
    rlimit descriptors{};
    if (getrlimit(RLIMIT_NOFILE, &descriptors) < 0 || watched_.size() >= descriptors.rlim_cur / 2)
      return;
    const std::string path = read_caller_text(call, call.arguments[1]);
    const char* start = path.starts_with('/') ? "root" : "cwd";
    Fd directory = try_open(kCurrentDirectory, fmt::format("/proc/{}/{}/{}", call.pid, start, path),
                            O_PATH | O_DIRECTORY);
    if (!directory) return;
    const std::string real = read_link(kCurrentDirectory, path_of(directory));
    watched_[real] = std::move(directory);
  } catch (const std::exception&) {
    return;  // the caller is not dumpable, or has gone
  }
}

// Setting only the mtime, here to the value that it has, is reported as IN_MODIFY.
void HostEvents::touch(const std::vector<std::string>& paths) {
  for (std::string path : paths) {
    std::optional<Stat> status = try_stat(kCurrentDirectory, path);
    if (!status || !S_ISDIR(status->st_mode)) watched_.erase(path);
    if (!status) {
      path.resize(parent_of(path).size());
      status = try_stat(kCurrentDirectory, path);
    }
    if (!status) continue;
    const std::array<timespec, 2> times = {timespec{0, UTIME_OMIT}, status->st_mtim};
    utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
  }
}

}  // namespace cordon::guest
