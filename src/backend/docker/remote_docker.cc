#include "backend/docker/remote_docker.h"

#include <unistd.h>

#include "backend/docker/endpoint.h"
#include "backend/engine/oci.h"
#include "remote/bootstrap.h"
#include "remote/cargo.h"
#include "remote/far_guest.h"
#include "remote/ssh.h"
#include "base/text.h"

namespace cordon {
namespace {

class Pair {
 public:
  Pair(const Plan& plan, const DockerEndpoint& endpoint)
      : plan_(plan), start_{need_engine("docker", plan), endpoint.option} {
    Words variables =
        variables_starting("DOCKER_CONFIG= DOCKER_TLS DOCKER_CERT_PATH= DOCKER_API_VERSION=");
    append(variables, without_secrets(plan));
    variables.emplace_back(kCallersVariables);
    leftover_.emplace(plan.state_folder,
                      Removal{name_,
                              {command({"rm", "--force", "--volumes", name_, relay_}),
                               command({"volume", "rm", "--force", name_})},
                              variables});
  }

  [[nodiscard]] Words relay_command() const {
    Words words = command(
        {"run", "--interactive", "--sig-proxy=false", "--name=" + relay_, "--network=none",
         "--sysctl=net.ipv4.ip_unprivileged_port_start=0", fmt::format("--hostname={}", kHostName),
         "--user=0:0", "--cap-add=CHOWN", "--cap-add=DAC_OVERRIDE", "--cap-add=SETUID",
         "--cap-add=SETGID",
         fmt::format("--mount=type=volume,source={},target={},volume-nocopy", name_, kFarVolume)});
    finish(words, bootstrap_command(kFarVolume, kFarOwnPart,
                                    {kFarServeAs, std::to_string(plan_.inside.uid)}));
    return words;
  }

  // Docker cannot mount a subdirectory of a volume, so each part is bind-mounted from the volume's
  // path on the daemon's host.
  void start_sandbox() const {
    const std::string volume(trim(ask({"volume", "inspect", "--format={{.Mountpoint}}", name_})));
    const LimitPlan& limits = plan_.limits;
    Words words = {"run",
                   "--detach",
                   "--name=" + name_,
                   "--network=container:" + relay_,
                   fmt::format("--user={}:{}", plan_.inside.uid, plan_.inside.gid),
                   fmt::format("--memory={}", limits.setting_for("memory").value()),
                   fmt::format("--memory-swap={}", limits.setting_for("memory").value()),
                   fmt::format("--cpu-quota={}", limits.setting_for("cpu").value()),
                   fmt::format("--cpu-period={}", kCpuPeriod)};
    for (const FarBind& bind : far_binds(plan_))
      append(words, bind_option(bind.target, {join(volume, bind.part), bind.writable}));
    for (const Mount& mount : plan_.mounts) {
      if (mount.kind == Mount::Kind::memory)
        words.push_back(fmt::format("--tmpfs={}:rw,exec,nosuid,nodev,mode=1777,size={}",
                                    mount.target, plan_.memory_folder_bytes));
    }
    finish(words, {kGuestPath, kGuestRelayArgument});
    ask(words);
  }

 private:
  [[nodiscard]] Words command(const Words& more) const {
    Words words = start_;
    append(words, more);
    return words;
  }

  std::string ask(const Words& words) const {
    const ToolOutput result = call_tool({command(words), without_secrets(plan_)});
    if (!result.has_succeeded) fail("docker says: {}", last_words(result.complaints));
    return result.output;
  }

  // Appends the options that both containers share, then the image and `program`. The proxy
  // variables are cleared, or the docker client would pass in its own, passwords included.
  void finish(Words& words, const Words& program) const {
    for (const std::string name :
         {"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY"})
      append(words, {"--env=" + name + "=", "--env=" + lower_case(name) + "="});
    words.push_back(fmt::format("--env={}={}", kNoGpus.first, kNoGpus.second));
    append(words, {"--rm", "--label=cordon=1", "--log-driver=none", "--init=false", "--read-only",
                   "--no-healthcheck", "--workdir=/", "--ipc=private", "--cap-drop=ALL",
                   "--security-opt=no-new-privileges", "--security-opt=label=disable",
                   "--security-opt=seccomp=" + profile_path(), "--entrypoint=" + program.front(),
                   plan_.far.value().image});
    words.insert(words.end(), program.begin() + 1, program.end());
  }

  [[nodiscard]] std::string profile_path() const {
    return fmt::format("/proc/{}/fd/{}", getpid(), profile_.get());
  }

  const Plan& plan_;
  Words start_;
  std::string name_ = "cordon-" + random_word(8);
  std::string relay_ = name_ + "-relay";
  Fd profile_ = make_memory_file(seccomp_profile_text());
  std::optional<Leftover> leftover_;
};

class RemoteDockerBackend : public Backend {
 public:
  explicit RemoteDockerBackend(std::string_view name) : name_(name) {}

  [[nodiscard]] Guarantees guarantees() const override {
    return far_guarantees(name_, FarSide::containers, "");
  }

  [[nodiscard]] std::optional<std::string> obstacle(const Place& /*place*/,
                                                    bool /*by_trying*/) const override {
    return std::nullopt;
  }

  void complete(Plan& plan) const override {
    complete_for_containers(plan);
    plan.far->place = docker_endpoint(need_engine("docker", plan)).address;
  }

  [[nodiscard]] StartedGuest start(const Plan& plan, const Enrol& /*enrol*/,
                                   const Herald& herald) const override {
    const auto pair = std::make_shared<Pair>(plan, docker_endpoint(need_engine("docker", plan)));
    return start_far_guest(plan,
                           {.remains = pair,
                            .transport = pair->relay_command(),
                            .changes = without_secrets(plan),
                            .on_delivered = [&own = *pair] { own.start_sandbox(); }},
                           herald);
  }

 private:
  std::string_view name_;
};

}  // namespace

const Backend& remote_docker_backend(const Guarantees& local) {
  static const RemoteDockerBackend kBackend(local.backend);
  return kBackend;
}

}  // namespace cordon
