#include "backend/podman/podman_backend.h"

#include "backend/engine/oci.h"
#include "confine/mount_points.h"

namespace cordon::backend {
namespace {

EngineCommands podman_commands(const Container& container) {
  const plan::Plan& plan = container.plan;
  const std::string podman = need_engine("podman", plan);
  const Bind& root = container.layout.root;
  Argv run = {podman,
              "--remote=false",
              "--default-mounts-file=/dev/null",
              "run",
              "--pid=private",
              "--uts=private",
              "--cgroupns=private",
              "--no-hosts",
              "--passwd=false",
              "--http-proxy=false",
              "--systemd=false",
              "--sdnotify=ignore",
              "--read-only-tmpfs=false",
              "--umask=0022",
              plan.caller_is_root ? "--userns=host" : "--userns=keep-id",
              root.writable ? "--read-only=false" : "--read-only"};
  // Rootless Podman would make it under a subordinate id, and no fork could then copy it.
  if (root.writable) {
    const Fd top = open_without_links(root.source, O_PATH);
    confine::make_mount_point(confine::make_directories_in(top, "run", plan), ".containerenv",
                              false, plan);
  }
  append(run, run_options(container));
  // Rootless Podman fails on a cgroup controller that systemd has not delegated.
  append(run, limit_options(container, [&](const char* controller) {
           return plan.caller_is_root || plan.limits.cgroups.v2_controllers.contains(controller);
         }));
  append(run, {"--rootfs", root.source});
  append(run, container.guest);
  return {run,
          {{podman, "--remote=false", "rm", "--force", "--ignore", "--time=0", container.name}}};
}

class PodmanBackend : public Backend {
 public:
  [[nodiscard]] plan::BackendSpec spec() const override { return daemon_spec("podman"); }

  [[nodiscard]] std::optional<std::string> obstacle(const plan::Place& place,
                                                    bool /*by_trying*/) const override {
    for (const char* name : {"CONTAINER_HOST", "CONTAINER_CONNECTION"}) {
      if (!environment_value(name).empty())
        return fmt::format("{} names a remote Podman, which cannot see your files; unset it", name);
    }
    if (auto lack = program_obstacle("podman", "podman", place, false)) return lack;
    if (!place.caller.is_root) {
      if (auto lack = program_obstacle("newuidmap", "uidmap", place, false)) return lack;
    }
    return std::nullopt;
  }

  [[nodiscard]] confine::StartedGuest start(const plan::Plan& plan,
                                            const confine::JoinCgroups& join_cgroups,
                                            const ProgressReporter& /*reporter*/) const override {
    return start_container(plan, join_cgroups, podman_commands);
  }
};

}  // namespace

const Backend& podman_backend() {
  static const PodmanBackend kBackend;
  return kBackend;
}

}  // namespace cordon::backend
