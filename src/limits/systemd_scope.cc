#include "limits/systemd_scope.h"

#include <unistd.h>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "sys/cgroup.h"
#include "sys/files.h"
#include "sys/poller.h"
#include "sys/subprocess.h"

namespace cordon::limits {

std::string enter_systemd_scope(const std::string& busctl) {
  const std::string unit = fmt::format("cordon-{}.scope", random_hex(6));
  // clang-format off
  const ProgramResult result = run_tool({
      busctl, geteuid() == 0 ? "--system" : "--user", "--timeout=10", "call",
      "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
      "StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", "3",
      "PIDs", "au", "1", std::to_string(getpid()),
      "Delegate", "b", "true",
      "CollectMode", "s", "inactive-or-failed",
      "0"});
  // clang-format on
  if (result.status != 0) fail("systemd refused a scope: {}", trim(result.output));

  // Poll: the call only queues a job, and the kernel sends no event when a process changes cgroup.
  const auto mounts = read_mount_table();
  for (const auto deadline = Clock::now() + std::chrono::seconds(10); Clock::now() < deadline;
       usleep(1000)) {
    const auto own = own_cgroup("", read_file(kCurrentDirectory, "/proc/self/cgroup"), mounts);
    if (own && base_name(*own) == unit) return *own;
  }
  fail("systemd did not move Cordon into the scope {}", unit);
}

}  // namespace cordon::limits
