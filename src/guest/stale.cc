#include "guest/stale.h"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "guest/tracing.h"
#include "sys/files.h"

namespace cordon {

bool changes_stale_file(const HeldCall& call) noexcept {
  const bool is_by_descriptor = call.number == SYS_ftruncate || call.number == SYS_fchmod ||
                                call.number == SYS_fchown ||
                                (call.number == SYS_utimensat && call.arguments[1] == 0);
  if (!is_by_descriptor) return false;
  try {
    const std::string link = folder_link(call, static_cast<int>(call.arguments[0]));
    const std::string path = read_link(kCurrentFolder, link);
    if (!path.ends_with(" (deleted)") || try_stat(kCurrentFolder, path)) return false;
    struct statfs filesystem {};
    return statfs(link.c_str(), &filesystem) < 0 || filesystem.f_type == V9FS_MAGIC;
  } catch (const std::exception&) {
    return false;  // no such descriptor, or a caller that forbids debuggers
  }
}

}  // namespace cordon
