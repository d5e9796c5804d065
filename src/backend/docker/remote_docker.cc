#include "backend/docker/remote_docker.h"

#include <unistd.h>

#include "backend/docker/endpoint.h"
#include "backend/engine/oci.h"
#include "base/text.h"
#include "remote/bootstrap.h"
#include "remote/remote_guest.h"
#include "remote/ssh.h"
#include "remote/sync_set.h"

namespace cordon::backend {
namespace {

class ContainerPair {
 public:
  ContainerPair(const plan::Plan& plan, const DockerEndpoint& endpoint)
      : plan_(plan), argv_prefix_{need_engine("docker", plan), endpoint.option} {
    Argv variables =
        variables_starting("DOCKER_CONFIG= DOCKER_TLS DOCKER_CERT_PATH= DOCKER_API_VERSION=");
    append(variables, remote::without_secrets(plan));
    variables.emplace_back(kCallersVariables);
    leftover_.emplace(plan.state_directory,
                      Removal{name_,
                              {command({"rm", "--force", "--volumes", name_, relay_}),
                               command({"volume", "rm", "--force", name_})},
                              variables});
  }

  [[nodiscard]] Argv relay_command() const {
    Argv argv =
        command({"run", "--interactive", "--sig-proxy=false", "--name=" + relay_, "--network=none",
                 "--sysctl=net.ipv4.ip_unprivileged_port_start=0",
                 fmt::format("--hostname={}", plan::kHostName), "--user=0:0", "--cap-add=CHOWN",
                 "--cap-add=DAC_OVERRIDE", "--cap-add=SETUID", "--cap-add=SETGID",
                 fmt::format("--mount=type=volume,source={},target={},volume-nocopy", name_,
                             protocol::kRelayVolume)});
    add_common_arguments(argv, remote::bootstrap_command(
                                   protocol::kRelayVolume, protocol::kVolumeOwnPart,
                                   {protocol::kAgentServeAs, std::to_string(plan_.inside.uid)}));
    return argv;
  }

  // Docker cannot mount a subdirectory of a volume, so each part is bind-mounted from the volume's
  // path on the daemon's host.
  void start_sandbox() const {
    const std::string volume(
        trim(run_docker({"volume", "inspect", "--format={{.Mountpoint}}", name_})));
    const plan::LimitPlan& limits = plan_.limits;
    Argv argv = {"run",
                 "--detach",
                 "--name=" + name_,
                 "--network=container:" + relay_,
                 fmt::format("--user={}:{}", plan_.inside.uid, plan_.inside.gid),
                 fmt::format("--memory={}", limits.setting_for("memory").value()),
                 fmt::format("--memory-swap={}", limits.setting_for("memory").value()),
                 fmt::format("--cpu-quota={}", limits.setting_for("cpu").value()),
                 fmt::format("--cpu-period={}", plan::kCpuPeriod)};
    for (const remote::VolumeBind& bind : remote::volume_binds(plan_))
      append(argv, bind_option(bind.target, {join(volume, bind.part), bind.writable}));
    for (const plan::Mount& mount : plan_.mounts) {
      if (mount.kind == plan::Mount::Kind::memory)
        argv.push_back(fmt::format("--tmpfs={}:rw,exec,nosuid,nodev,mode=1777,size={}",
                                   mount.target, plan_.tmpfs_bytes));
    }
    add_common_arguments(argv, {plan::kGuestPath, protocol::kGuestRelayArgument});
    run_docker(argv);
  }

 private:
  [[nodiscard]] Argv command(const Argv& more) const {
    Argv argv = argv_prefix_;
    append(argv, more);
    return argv;
  }

  std::string run_docker(const Argv& argv) const {
    const remote::ToolOutput result =
        remote::call_tool({command(argv), remote::without_secrets(plan_)});
    if (!result.has_succeeded) fail("docker says: {}", error_line(result.stderr_text));
    return result.output;
  }

  // Appends the options that both containers share, then the image and `program`. The proxy
  // variables are cleared, or the docker client would pass in its own, passwords included.
  void add_common_arguments(Argv& argv, const Argv& program) const {
    for (const std::string name :
         {"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY"})
      append(argv, {"--env=" + name + "=", "--env=" + lower_case(name) + "="});
    argv.push_back(fmt::format("--env={}={}", remote::kNoGpus.first, remote::kNoGpus.second));
    append(argv, {"--rm", "--label=cordon=1", "--log-driver=none", "--init=false", "--read-only",
                  "--no-healthcheck", "--workdir=/", "--ipc=private", "--cap-drop=ALL",
                  "--security-opt=no-new-privileges", "--security-opt=label=disable",
                  "--security-opt=seccomp=" + profile_path(), "--entrypoint=" + program.front(),
                  plan_.remote.value().image});
    argv.insert(argv.end(), program.begin() + 1, program.end());
  }

  [[nodiscard]] std::string profile_path() const {
    return fmt::format("/proc/{}/fd/{}", getpid(), profile_.get());
  }

  const plan::Plan& plan_;
  Argv argv_prefix_;
  std::string name_ = "cordon-" + random_hex(8);
  std::string relay_ = name_ + "-relay";
  Fd profile_ = make_memory_file(seccomp_profile_text());
  std::optional<Leftover> leftover_;
};

class RemoteDockerBackend : public Backend {
 public:
  [[nodiscard]] plan::BackendSpec spec() const override {
    return remote::remote_spec("docker", protocol::RemoteKind::containers, "");
  }

  [[nodiscard]] std::optional<std::string> obstacle(const plan::Place& /*place*/,
                                                    bool /*by_trying*/) const override {
    return std::nullopt;
  }

  void complete(plan::Plan& plan) const override {
    remote::complete_for_containers(plan);
    plan.remote->place = docker_endpoint(need_engine("docker", plan)).address;
  }

  [[nodiscard]] confine::StartedGuest start(const plan::Plan& plan,
                                            const confine::JoinCgroups& /*join_cgroups*/,
                                            const ProgressReporter& reporter) const override {
    const auto pair =
        std::make_shared<ContainerPair>(plan, docker_endpoint(need_engine("docker", plan)));
    return remote::start_remote_guest(plan,
                                      {.resources = pair,
                                       .transport = pair->relay_command(),
                                       .env_changes = remote::without_secrets(plan),
                                       .on_delivered = [&own = *pair] { own.start_sandbox(); }},
                                      reporter);
  }
};

}  // namespace

const Backend& remote_docker_backend() {
  static const RemoteDockerBackend kBackend;
  return kBackend;
}

}  // namespace cordon::backend
