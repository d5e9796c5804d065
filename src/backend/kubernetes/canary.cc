#include "backend/kubernetes/canary.h"

#include "backend/kubernetes/manifests.h"
#include "protocol/remote_messages.h"
#include "remote/bootstrap.h"

namespace cordon::backend::kubernetes {
namespace {

using namespace std::chrono_literals;

// How long the CNI plugin may take to act on a change of a Pod's labels.
constexpr std::chrono::seconds kPropagationTimeout = 10s;
// A single failed connection could be packet loss.
constexpr int kBlockedRounds = 3;

class CanaryProbe {
 public:
  CanaryProbe(const Cluster& cluster, const RunningPod& pod)
      : pod_(pod),
        tool_(cluster.exec(
            pod.name, remote::bootstrap_command(protocol::kRelayVolume, protocol::kVolumeOwnPart,
                                                {protocol::kAgentCanary, pod.address}))) {}

  void bootstrap() { remote::bootstrap_agent(tool_, place()); }
  void try_peer(const CanaryProbe& other) {
    tool_.write(other.pod_.address + "\n", Clock::now() + 1min);
  }
  void finish() {
    tool_.end_input();
    tool_.read_rest(Clock::now() + 1min);
  }

  bool has_connected() {
    const std::string answer = remote::read_agent_line(tool_, place());
    if (answer != "reached" && answer != "blocked") fail("{} gave the canary no answer", place());
    return answer == "reached";
  }

 private:
  [[nodiscard]] std::string place() const { return "the Pod " + pod_.name; }

  const RunningPod& pod_;
  remote::Tool tool_;
};

// Tries both connections at once, and returns how many succeed.
int count_connections(CanaryProbe& one, CanaryProbe& ones_peer, CanaryProbe& other,
                      CanaryProbe& others_peer) {
  one.try_peer(ones_peer);
  other.try_peer(others_peer);
  const bool first = one.has_connected();
  return (other.has_connected() ? 1 : 0) + (first ? 1 : 0);
}

// Whether exactly `count` connections succeed in `rounds` consecutive rounds, before the timeout.
bool await_connection_count(int count, int rounds, CanaryProbe& one, CanaryProbe& other) {
  const Clock::time_point deadline = Clock::now() + kPropagationTimeout;
  for (int run = 0; run > 0 || Clock::now() < deadline;) {
    run = count_connections(one, other, other, one) == count ? run + 1 : 0;
    if (run == rounds) return true;
    wait_or_interrupt(-1, 0, Clock::now() + 200ms);
  }
  return false;
}

}  // namespace

void prove_closed(const Cluster& cluster, const RunningPod& sandbox, const RunningPod& canary) {
  constexpr const char* kOpenNetworkAdvice =
      "or accept an open network with --backend-option open-network=true";
  CanaryProbe inside(cluster, sandbox);
  CanaryProbe outside(cluster, canary);
  inside.bootstrap();
  outside.bootstrap();
  if (!await_connection_count(2, 1, inside, outside))
    fail(
        "cannot tell whether the cluster enforces NetworkPolicies, as two Pods that may reach each "
        "other do not; mend that, {}",
        kOpenNetworkAdvice);
  cluster.run_kubectl({"label", "pod", sandbox.name, fmt::format("{}-", kCanaryLabel)},
                      "close the Pod's network");
  if (!await_connection_count(0, kBlockedRounds, inside, outside))
    fail(
        "the cluster does not enforce NetworkPolicies: the sandbox's Pod still reaches another, so "
        "no file was sent; install a network plug-in that does, {}",
        kOpenNetworkAdvice);
  // Failed connections prove nothing unless both canaries were still listening.
  if (count_connections(inside, inside, outside, outside) != 2)
    fail("a canary has stopped listening");
  inside.finish();
}

}  // namespace cordon::backend::kubernetes
