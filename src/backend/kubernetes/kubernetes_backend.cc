#include "backend/kubernetes/kubernetes_backend.h"

#include "backend/kubernetes/admission.h"
#include "backend/kubernetes/canary.h"
#include "backend/kubernetes/manifests.h"
#include "base/text.h"
#include "protocol/remote_messages.h"
#include "remote/bootstrap.h"
#include "remote/remote_guest.h"

namespace cordon::backend::kubernetes {
namespace {

// Retries, as another run may be creating the same NetworkPolicies.
void ensure_policies(const Cluster& cluster, bool may_be_open) {
  for (int attempt = 0;; ++attempt) {
    const std::optional<std::string> missing =
        missing_policies(cluster.run_kubectl({"get", "networkpolicies", "--output=json"},
                                             "list the NetworkPolicies"),
                         may_be_open);
    if (!missing) return;
    if (attempt == 3) fail("the cluster does not keep Cordon's NetworkPolicies");
    try {
      cluster.run_kubectl({"create", "--validate=false", "--filename=-"}, "close the network",
                          *missing);
    } catch (const Error& error) {
      if (std::string_view(error.what()).find("already exists") == std::string::npos) throw;
    }
  }
}

std::shared_ptr<Leftover> create_pod(const plan::Plan& plan, const Cluster& cluster,
                                     const std::string& name, const std::string& manifest) {
  auto pod = std::make_shared<Leftover>(plan.state_directory, cluster.removal_of(name));
  const std::string admitted = cluster.run_kubectl(
      {"create", "--validate=false", "--filename=-", "--output=json"}, "create a Pod", manifest);
  check_admitted(manifest, admitted, remote::option_of(plan, "injected"));
  return pod;
}

// Paths under which unplanned mounts are tolerated. If the user accepts injected volumes, a webhook
// may mount them anywhere.
Argv accepted_mounts(const plan::Plan& plan) {
  if (!remote::option_of(plan, "injected").empty()) return {"/"};
  const std::string option = remote::option_of(plan, "node-mounts");
  const std::vector<std::string_view> paths = split(option, ',');
  return {paths.begin(), paths.end()};
}

class KubernetesBackend : public Backend {
 public:
  [[nodiscard]] plan::BackendSpec spec() const override {
    return remote::remote_spec(
        "kubernetes", protocol::RemoteKind::containers,
        "kubeconfig context namespace runtime-class pull-secret open-network uid "
        "injected node-mounts volume lifetime start-timeout");
  }

  [[nodiscard]] std::optional<std::string> obstacle(const plan::Place& place,
                                                    bool /*by_trying*/) const override {
    return program_obstacle("kubectl", "kubernetes-client", place, false);
  }

  void complete(plan::Plan& plan) const override {
    // The runtime's seccomp profile may keep the guest from reading a syscall's arguments, and the
    // trace would then be empty.
    if (plan.filter.trace) throw plan::Unsupported("cannot --trace");
    remote::complete_for_containers(plan);
    plan.remote->place = "the Pod";
    plan.remote->manifest = describe_manifests(plan);
    if (!accepts_open_network(plan)) {
      plan.caveats.emplace_back("a NetworkPolicy may leave the Pod's own node within its reach");
      return;
    }
    if (plan.remote->needs_closed_network)
      fail(
          "open-network=true goes neither with a --risk above low nor with a ceiling on the "
          "network");
    plan.guarantees.network = false;
    plan.notices.emplace_back(
        "warning: with open-network, nothing has checked that the Pod's network is closed");
  }

  [[nodiscard]] confine::StartedGuest start(const plan::Plan& plan,
                                            const confine::JoinCgroups& /*join_cgroups*/,
                                            const ProgressReporter& reporter) const override {
    const Cluster cluster(plan);
    const bool may_be_open = accepts_open_network(plan);
    ensure_policies(cluster, may_be_open);
    const Clock::time_point deadline = Clock::now() + remote::start_timeout(plan);
    const std::string name = "cordon-" + random_hex(8);
    remote::RemoteTarget target{
        .resources = create_pod(plan, cluster, name, sandbox_pod(plan, name)),
        .transport = cluster.exec(
            name, remote::bootstrap_command(protocol::kRelayVolume, protocol::kVolumeOwnPart,
                                            {protocol::kAgentServe})),
        .has_interfaces = true,
        .accepted_mounts = accepted_mounts(plan),
        .diagnose = [cluster, name] { return cluster.diagnose(name); }};
    const std::string other = name + "-canary";
    confine::BackendResources canary =
        may_be_open ? nullptr : create_pod(plan, cluster, other, canary_pod(plan, other));
    const RunningPod sandbox{name, cluster.await(name, deadline, reporter.announce)};
    if (canary)
      prove_closed(cluster, sandbox, {other, cluster.await(other, deadline, reporter.announce)});
    canary.reset();
    return remote::start_remote_guest(plan, std::move(target), reporter);
  }
};

}  // namespace
}  // namespace cordon::backend::kubernetes

const cordon::backend::Backend& cordon::backend::kubernetes_backend() {
  static const kubernetes::KubernetesBackend kBackend;
  return kBackend;
}
