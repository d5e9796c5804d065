#include "backend/kubernetes/canary.h"

#include "backend/kubernetes/manifests.h"
#include "remote/bootstrap.h"
#include "remote/far_messages.h"

namespace cordon::kubernetes {
namespace {

using namespace std::chrono_literals;

// How long the CNI plugin may take to act on a change of a Pod's labels.
constexpr std::chrono::seconds kPatience = 10s;
// A single failed connection could be packet loss.
constexpr int kSilentRounds = 3;

class Bird {
 public:
  Bird(const Cluster& cluster, const RunningPod& pod)
      : pod_(pod),
        tool_(cluster.exec(
            pod.name, bootstrap_command(kFarVolume, kFarOwnPart, {kFarCanary, pod.address}))) {}

  void meet() { meet_agent(tool_, place()); }
  void call(const Bird& other) { tool_.write(other.pod_.address + "\n", Clock::now() + 1min); }
  void finish() {
    tool_.end_input();
    tool_.read_rest(Clock::now() + 1min);
  }

  bool was_answered() {
    const std::string answer = read_agent_line(tool_, place());
    if (answer != "reached" && answer != "blocked") fail("{} gave the canary no answer", place());
    return answer == "reached";
  }

 private:
  [[nodiscard]] std::string place() const { return "the Pod " + pod_.name; }

  const RunningPod& pod_;
  Tool tool_;
};

// Tries both connections at once, and returns how many succeed.
int answered(Bird& one, Bird& ones_peer, Bird& other, Bird& others_peer) {
  one.call(ones_peer);
  other.call(others_peer);
  const bool first = one.was_answered();
  return (other.was_answered() ? 1 : 0) + (first ? 1 : 0);
}

// Whether exactly `count` connections succeed in `rounds` consecutive rounds, before the timeout.
bool comes_to(int count, int rounds, Bird& one, Bird& other) {
  const Clock::time_point deadline = Clock::now() + kPatience;
  for (int run = 0; run > 0 || Clock::now() < deadline;) {
    run = answered(one, other, other, one) == count ? run + 1 : 0;
    if (run == rounds) return true;
    wait_or_interrupt(-1, 0, Clock::now() + 200ms);
  }
  return false;
}

}  // namespace

void prove_closed(const Cluster& cluster, const RunningPod& sandbox, const RunningPod& canary) {
  constexpr const char* kWayOut =
      "or accept an open network with --backend-option open-network=true";
  Bird inside(cluster, sandbox);
  Bird outside(cluster, canary);
  inside.meet();
  outside.meet();
  if (!comes_to(2, 1, inside, outside))
    fail(
        "cannot tell whether the cluster enforces NetworkPolicies, as two Pods that may reach each "
        "other do not; mend that, {}",
        kWayOut);
  cluster.ask({"label", "pod", sandbox.name, fmt::format("{}-", kCanaryLabel)},
              "close the Pod's network");
  if (!comes_to(0, kSilentRounds, inside, outside))
    fail(
        "the cluster does not enforce NetworkPolicies: the sandbox's Pod still reaches another, so "
        "no file was sent; install a network plug-in that does, {}",
        kWayOut);
  // Failed connections prove nothing unless both canaries were still listening.
  if (answered(inside, inside, outside, outside) != 2) fail("a canary has stopped listening");
  inside.finish();
}

}  // namespace cordon::kubernetes
