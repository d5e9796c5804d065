#include "plan/host/cgroup_facts.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "sys/cgroup.h"
#include "sys/debug_log.h"
#include "sys/files.h"
#include "sys/process.h"

namespace cordon::plan {
namespace {

bool is_writable(const std::string& path) { return access(path.c_str(), W_OK) == 0; }

std::set<std::string> controllers_in(const std::string& file) {
  std::set<std::string> listed;
  for (const char* controller : kControllers) {
    if (lists_controller(file, controller)) listed.insert(controller);
  }
  return listed;
}

// The cgroup of the caller's systemd instance (system or user), if one is running.
std::optional<std::string> manager_cgroup() {
  const uid_t uid = geteuid();
  if (!try_stat(kCurrentDirectory, "/run/systemd/system")) return std::nullopt;
  if (uid == 0) return "/sys/fs/cgroup";
  const std::string runtime = environment_value("XDG_RUNTIME_DIR");
  if (runtime.empty() || !try_stat(kCurrentDirectory, join(runtime, "bus"))) return std::nullopt;
  return fmt::format("/sys/fs/cgroup/user.slice/user-{0}.slice/user@{0}.service", uid);
}

void probe_v2(const std::string& own, CgroupFacts& facts) {
  const auto take = [&](CgroupRoute route, const std::string& list) {
    facts.v2_controllers = controllers_in(list);
    facts.v2_route = facts.v2_controllers.empty() ? CgroupRoute::none : route;
    return !facts.v2_controllers.empty();
  };
  facts.v2_directory = own;
  if (is_writable(own) && is_writable(join(own, "cgroup.procs"))) {
    if (take(CgroupRoute::child, join(own, "cgroup.subtree_control"))) return;
    const std::string members =
        try_read_file(kCurrentDirectory, join(own, "cgroup.procs")).value_or("");
    const bool alone =
        !members.empty() && std::ranges::all_of(split(members, '\n'), [](std::string_view pid) {
          return pid == std::to_string(getpid()) ||
                 (is_debugging() && pid == std::to_string(debug_relay_pid()));
        });
    if (alone && take(CgroupRoute::vacate, join(own, "cgroup.controllers"))) return;
  }
  const std::optional<std::string> manager = manager_cgroup();
  // The caller's PATH is not used, as it may point into a project.
  const auto busctl = find_program("busctl", "/usr/bin:/bin:/run/current-system/sw/bin");
  if (!manager || !busctl) return;
  facts.busctl = *busctl;
  take(CgroupRoute::systemd, join(*manager, "cgroup.controllers"));
}

}  // namespace

CgroupFacts probe_cgroups(const std::vector<MountedFilesystem>& mounts) {
  CgroupFacts facts;
  const std::string membership = try_read_file(kCurrentDirectory, "/proc/self/cgroup").value_or("");
  if (const auto own = own_cgroup("", membership, mounts)) probe_v2(*own, facts);
  for (const char* controller : kControllers) {
    const auto own = own_cgroup(controller, membership, mounts);
    if (own && is_writable(*own)) facts.v1_directories[controller] = *own;
  }
  return facts;
}

}  // namespace cordon::plan
