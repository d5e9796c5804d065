#include "backend/kubernetes/manifests.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "policy/units.h"
#include "remote/remote_guest.h"
#include "remote/sync_set.h"

namespace cordon::backend::kubernetes {
namespace {

using namespace std::chrono_literals;

constexpr const char* kManagedBy = "app.kubernetes.io/managed-by";

Json own_labels() { return {{kManagedBy, "cordon"}}; }

Json policy(const char* name, Json spec) {
  spec.set("policyTypes", Json::array({"Ingress", "Egress"}));
  return {{"apiVersion", "networking.k8s.io/v1"},
          {"kind", "NetworkPolicy"},
          {"metadata", {{"name", name}}},
          {"spec", spec}};
}

Json policies() {
  const Json canaries = {{"matchLabels", {{kManagedBy, "cordon"}, {kCanaryLabel, "true"}}}};
  // The canary Pod stays open to sandbox Pods, so only the sandbox's own policy can block the test.
  const Json own = {{"matchLabels", own_labels()}};
  const Json peers = Json::array({{{"podSelector", own}}});
  return Json::array({policy("cordon-deny-all", {{"podSelector", own}}),
                      policy("cordon-canary", {{"podSelector", canaries},
                                               {"ingress", Json::array({{{"from", peers}}})},
                                               {"egress", Json::array({{{"to", peers}}})}})});
}

// Doubles each $, as the kubelet expands $(NAME) and turns $$ into $.
Argv escape_dollars(Argv argv) {
  for (std::string& word : argv) {
    for (size_t at = 0; (at = word.find('$', at)) != std::string::npos; at += 2)
      word.insert(at, "$");
  }
  return argv;
}

Json resources(uint64_t memory, uint64_t thousandths, uint64_t asked_memory,
               uint64_t asked_thousandths) {
  const auto amounts = [](uint64_t bytes, uint64_t share) {
    return Json{{"memory", std::to_string(bytes)}, {"cpu", fmt::format("{}m", share)}};
  };
  return {{"limits", amounts(memory, thousandths)},
          {"requests",
           amounts(std::min(memory, asked_memory), std::min(thousandths, asked_thousandths))}};
}

Json container(const plan::Plan& plan, const char* name, const Argv& command, const Json& mounts) {
  return {
      {"name", name},
      {"image", plan.remote.value().image},
      {"command", escape_dollars(command)},
      {"workingDir", "/"},
      {"env", Json::array({{{"name", remote::kNoGpus.first}, {"value", remote::kNoGpus.second}}})},
      {"volumeMounts", mounts},
      {"resources", resources(1 << 30, 1000, 32 << 20, 10)},
      {"securityContext",
       {{"allowPrivilegeEscalation", false},
        {"readOnlyRootFilesystem", true},
        {"capabilities", {{"drop", Json::array({"ALL"})}}}}}};
}

Json relay(const plan::Plan& plan, const Argv& command) {
  return container(plan, kRelay, command,
                   Json::array({{{"name", "files"}, {"mountPath", protocol::kRelayVolume}}}));
}

// A postStart hook that creates the subPaths and mount points. The next container starts only after
// it. Otherwise the kubelet would create each as a directory owned by root.
Json make_mount_points(const std::vector<remote::VolumeBind>& binds) {
  Argv argv = {
      "sh", "-c",
      R"(cd "$0" && for p; do mkdir -p "${p%/*}" && case $p in */) ;; *) : >>"$p";; esac || exit; done)",
      protocol::kRelayVolume};
  for (const remote::VolumeBind& bind : binds) {
    const char* end = bind.is_directory ? "/" : "";
    argv.push_back(bind.part + end);
    const auto above =
        std::find_if(binds.rbegin(), binds.rend(), [&](const remote::VolumeBind& each) {
          return is_within(parent_of(bind.target), each.target);
        });
    if (above != binds.rend())
      argv.push_back(join(above->part, relative_to(bind.target, above->target)) + end);
  }
  return {{"postStart", {{"exec", {{"command", argv}}}}}};
}

uint64_t volume_of(const plan::Plan& plan) {
  const std::string asked = remote::option_of(plan, "volume");
  return asked.empty() ? (uint64_t{20} << 30) + plan.limits.disk.value_or(plan::Limit()).value
                       : policy::parse_size(asked);
}

Json pod(const plan::Plan& plan, const std::string& name, std::chrono::seconds deadline) {
  Json spec = {
      {"restartPolicy", "Never"},
      {"activeDeadlineSeconds", deadline.count()},
      {"terminationGracePeriodSeconds", 1},
      {"automountServiceAccountToken", false},
      {"enableServiceLinks", false},
      {"hostname", plan::kHostName},
      {"securityContext",
       {{"runAsNonRoot", true},
        {"runAsUser", plan.inside.uid},
        {"runAsGroup", plan.inside.gid},
        {"seccompProfile", {{"type", "RuntimeDefault"}}}}},
      {"volumes", Json::array({{{"name", "files"},
                                {"emptyDir", {{"sizeLimit", std::to_string(volume_of(plan))}}}}})}};
  if (const std::string runtime = remote::option_of(plan, "runtime-class"); !runtime.empty())
    spec.set("runtimeClassName", runtime);
  if (const std::string secret = remote::option_of(plan, "pull-secret"); !secret.empty())
    spec.set("imagePullSecrets", Json::array({{{"name", secret}}}));
  Json labels = own_labels();
  if (!accepts_open_network(plan)) labels.set(kCanaryLabel, "true");
  return {{"apiVersion", "v1"},
          {"kind", "Pod"},
          {"metadata", {{"name", name}, {"labels", labels}}},
          {"spec", spec}};
}

// With --timeout, adds a margin for the image pull and the file transfers.
std::chrono::seconds deadline_of(const plan::Plan& plan) {
  std::chrono::milliseconds time = 24h;
  if (plan.limits.timeout) time = std::chrono::milliseconds(plan.limits.timeout->value) + 30min;
  if (const std::string asked = remote::option_of(plan, "lifetime"); !asked.empty())
    time = policy::parse_duration(asked);
  return std::chrono::ceil<std::chrono::seconds>(time);
}

Json sandbox_json(const plan::Plan& plan, const std::string& name) {
  Json all = pod(plan, name, deadline_of(plan));
  all.member("metadata").set("annotations", {{"cordon/sandbox", plan.name}});
  Json& spec = all.member("spec");
  // Leaves time for a final fetch if someone deletes the Pod.
  spec.set("terminationGracePeriodSeconds", 10);
  spec.member("securityContext")
      .set("sysctls",
           Json::array({{{"name", "net.ipv4.ip_unprivileged_port_start"}, {"value", "0"}}}));
  const std::vector<remote::VolumeBind> binds = remote::volume_binds(plan);
  Json mounts = Json::array();
  for (const remote::VolumeBind& bind : binds) {
    mounts.push_back({{"name", "files"},
                      {"subPath", bind.part},
                      {"mountPath", bind.target},
                      {"readOnly", !bind.writable}});
  }
  for (const plan::Mount& mount : plan.mounts) {
    if (mount.kind != plan::Mount::Kind::memory) continue;
    const std::string volume = fmt::format("memory-{}", spec["volumes"].items().size());
    spec.member("volumes").push_back({{"name", volume}, {"emptyDir", {{"medium", "Memory"}}}});
    mounts.push_back({{"name", volume}, {"mountPath", mount.target}});
  }
  const std::string agent =
      fmt::format("{}/{}/cordon-remote", protocol::kRelayVolume, protocol::kVolumeOwnPart);
  Json first =
      relay(plan, remote::await_program(agent, {protocol::kRelayVolume, protocol::kAgentHold}));
  first.set("lifecycle", make_mount_points(binds));
  Json second =
      container(plan, kSandbox,
                remote::await_program(plan::kGuestPath, {protocol::kGuestRelayArgument}), mounts);
  second.set("resources", resources(plan.limits.memory.value().value,
                                    plan.limits.cpus.value().value, 128 << 20, 50));
  spec.set("containers", Json::array({first, second}));
  return all;
}

Json canary_json(const plan::Plan& plan, const std::string& name) {
  const auto lifetime = std::chrono::ceil<std::chrono::seconds>(remote::start_timeout(plan) + 2min);
  Json all = pod(plan, name, lifetime);
  // The canary gets another uid: a node counts a uid's processes across Pods, and --pids is added
  // to that count.
  if (remote::option_of(plan, "uid").empty())
    all.member("spec").member("securityContext").set("runAsUser", plan.inside.uid + 1);
  all.member("spec").set("containers",
                         Json::array({relay(plan, {"sleep", std::to_string(lifetime.count())})}));
  return all;
}

std::string text_of(const Json& json) { return json.dump(2) + "\n"; }

Json list_of(const Json& items) {
  return {{"apiVersion", "v1"}, {"kind", "List"}, {"items", items}};
}

bool selects(const Json& selector, const Json& labels) {
  for (const auto& [key, value] : selector["matchLabels"].members()) {
    if (labels[key] != value) return false;
  }
  return std::ranges::all_of(selector["matchExpressions"].items(), [&](const Json& test) {
    const Json& label = labels[test.text("key", "")];
    const bool is_in = std::ranges::count(test["values"].items(), label) > 0;
    const std::string kind = test.text("operator", "");
    return kind == "In"             ? is_in
           : kind == "NotIn"        ? !is_in
           : kind == "DoesNotExist" ? label.is_null()
                                    : kind != "Exists" || !label.is_null();
  });
}

}  // namespace

bool accepts_open_network(const plan::Plan& plan) {
  const std::string value = remote::option_of(plan, "open-network");
  if (!value.empty() && value != "true" && value != "false")
    fail("open-network={}: it can be true or false", value);
  return value == "true";
}

std::string sandbox_pod(const plan::Plan& plan, const std::string& name) {
  return text_of(sandbox_json(plan, name));
}

std::string canary_pod(const plan::Plan& plan, const std::string& name) {
  return text_of(canary_json(plan, name));
}

std::string describe_manifests(const plan::Plan& plan) {
  Json items = policies();
  items.push_back(sandbox_json(plan, "cordon-ID"));
  if (!accepts_open_network(plan)) items.push_back(canary_json(plan, "cordon-ID-canary"));
  return text_of(list_of(items));
}

// NetworkPolicies are additive: any other that selects the Pod and allows traffic opens it up.
std::optional<std::string> missing_policies(const std::string& present, bool may_be_open) {
  Json::List missing = policies().items();
  try {
    const Json list = Json::parse(present, SIZE_MAX);
    for (const Json& each : list.at("items").items()) {
      const std::string name = each.at("metadata").text("name");
      const Json& spec = each.at("spec");
      const auto own = std::find_if(missing.begin(), missing.end(), [&](const Json& wanted) {
        return wanted.at("metadata").text("name") == name;
      });
      if (own != missing.end() && own->at("spec") != spec)
        fail("the NetworkPolicy {} is not as Cordon made it; delete it", name);
      if (own != missing.end()) missing.erase(own);
      const bool allows = !spec["egress"].items().empty() || !spec["ingress"].items().empty();
      if (allows && !may_be_open && selects(spec["podSelector"], own_labels()))
        fail(
            "the NetworkPolicy {} would let the sandbox's traffic through; take a namespace of its "
            "own with --backend-option namespace=NAME, or accept that with open-network=true",
            name);
    }
  } catch (const JsonError& error) {
    fail("cannot read the namespace's NetworkPolicies: {}", error.what());
  }
  return missing.empty() ? std::nullopt : std::optional(text_of(list_of(missing)));
}

}  // namespace cordon::backend::kubernetes
