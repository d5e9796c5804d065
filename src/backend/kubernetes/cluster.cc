#include "backend/kubernetes/cluster.h"

#include <unistd.h>

#include <algorithm>

#include "backend/kubernetes/manifests.h"
#include "base/json.h"
#include "base/text.h"

namespace cordon::backend::kubernetes {
namespace {

using namespace std::chrono_literals;

// `path` has a slash before each key. The value is null if anything on the way is missing.
const Json& value_at(const Json& json, std::string_view path) {
  const Json* value = &json;
  for (const std::string_view key : split(path, '/')) value = &(*value)[key];
  return *value;
}

std::string text_at(const Json& json, std::string_view path) {
  const Json& value = value_at(json, path);
  return value.is<std::string>() ? value.string().substr(0, 400) : "";
}

Json::List list_at(const Json& json, std::string_view path) {
  const Json& value = value_at(json, path);
  return value.is<Json::List>() ? value.items() : Json::List();
}

// A condition's message, if it has this status.
std::string condition_of(const Json& pod, std::string_view type, std::string_view status) {
  for (const Json& each : list_at(pod, "/status/conditions")) {
    if (text_at(each, "/type") == type && text_at(each, "/status") == status)
      return text_at(each, "/message") + " (" + text_at(each, "/reason") + ")";
  }
  return "";
}

std::optional<protocol::Outcome> termination_reason_of(const Json& pod) {
  const std::string reason = text_at(pod, "/status/reason");
  const std::string disruption = condition_of(pod, "DisruptionTarget", "True");
  const auto because = [](std::string text) {
    return protocol::Outcome{.message = std::move(text)};
  };
  if (reason == "Evicted")
    return because("the Pod was evicted: " + text_at(pod, "/status/message"));
  if (!disruption.empty()) return because("the Pod was evicted: " + disruption);
  if (reason == "DeadlineExceeded")
    return because("the Pod reached its deadline; --backend-option lifetime=DURATION moves that");
  if (!text_at(pod, "/metadata/deletionTimestamp").empty()) return because("the Pod was deleted");
  for (const Json& each : list_at(pod, "/status/containerStatuses")) {
    if (text_at(each, "/state/terminated/reason") != "OOMKilled") continue;
    if (text_at(each, "/name") != kSandbox) return because("the Pod's relay ran out of memory");
    return protocol::stopped_by(protocol::TerminationReason::memory,
                                "stopped: the command passed its memory limit (--memory)");
  }
  if (!reason.empty())
    return because(fmt::format("the Pod failed ({}): {}", reason, text_at(pod, "/status/message")));
  return std::nullopt;
}

// Throws if the container will never run.
bool is_running(const Json& container) {
  const std::string reason = text_at(container, "/state/waiting/reason");
  const std::string message = text_at(container, "/state/waiting/message");
  if (reason.find("Image") != std::string::npos || reason == "RegistryUnavailable")
    fail(
        "the cluster cannot pull the image {}: {}; check its name, and for a private one give "
        "--backend-option pull-secret=NAME",
        text_at(container, "/image"), message);
  const bool has_ended = !text_at(container, "/state/terminated/reason").empty();
  if (has_ended || reason.ends_with("Error"))
    fail(
        "the Pod's container {} does not start, and its image needs sh, sleep, head and the like: "
        "{}",
        text_at(container, "/name"),
        has_ended ? text_at(container, "/state/terminated/reason") + " " +
                        text_at(container, "/state/terminated/message")
                  : message);
  return !text_at(container, "/state/running/startedAt").empty();
}

std::string advice_for(const std::string& error_text) {
  if (error_text.find("quota") != std::string::npos)
    return "; lower --memory or --cpus, or end other sandboxes";
  if (error_text.find("cannot ") != std::string::npos &&
      error_text.find("orbidden") != std::string::npos)
    return "; Cordon's kubernetes.yaml has the rights that it needs";
  return "";
}

}  // namespace

Cluster::Cluster(const plan::Plan& plan) : argv_prefix_{need_engine("kubectl", plan)} {
  if (const std::string file = remote::path_option(plan, "kubeconfig"); !file.empty())
    argv_prefix_.push_back("--kubeconfig=" + file);
  std::string context = remote::option_of(plan, "context");
  std::string namespace_name = remote::option_of(plan, "namespace");
  if (context.empty() || namespace_name.empty()) {
    const Json settings = Json::parse_or_null(
        run_kubectl({"config", "view", "--minify", "--context=" + context, "--output=json"},
                    "read your kubeconfig"));
    const Json::List contexts = list_at(settings, "/contexts");
    const Json current = contexts.empty() ? Json() : contexts.front();
    context = text_at(current, "/name");
    if (namespace_name.empty()) namespace_name = text_at(current, "/context/namespace");
  }
  append(argv_prefix_, {"--context=" + context,
                        "--namespace=" + (namespace_name.empty() ? "default" : namespace_name)});
}

Argv Cluster::command(const Argv& more) const {
  Argv argv = argv_prefix_;
  append(argv, more);
  return argv;
}

std::string Cluster::run_kubectl(const Argv& argv, std::string_view action,
                                 const std::string& input) const {
  const remote::ToolOutput result = remote::call_tool({.argv = command(argv), .input = input});
  const std::string error_text = error_line(result.stderr_text);
  if (!result.has_succeeded)
    fail("cannot {}: kubectl says: {}{}", action, error_text, advice_for(error_text));
  return result.output;
}

Argv Cluster::exec(const std::string& pod, const Argv& argv) const {
  Argv all =
      command({"exec", "--stdin", "--quiet", pod, fmt::format("--container={}", kRelay), "--"});
  append(all, argv);
  return all;
}

Removal Cluster::removal_of(const std::string& pod) const {
  Argv variables = variables_starting("KUBECONFIG=");
  // A kuberc file can make `kubectl delete` prompt for confirmation, and then delete nothing.
  append(variables, {"KUBERC=off", kCallersVariables});
  return {pod,
          {command({"delete", "pod", pod, "--ignore-not-found", "--wait=false",
                    "--request-timeout=30s"})},
          variables};
}

std::string Cluster::await(const std::string& pod, Clock::time_point deadline,
                           const Announce& announce) const {
  remote::Tool watcher(command({"get", "pod", pod, "--watch", R"(--output=jsonpath={@}{"\n"})"}));
  std::string pending_reason;
  try {
    while (const std::optional<std::string> line = watcher.read_line(deadline)) {
      const Json state = Json::parse_or_null(*line);
      if (const std::optional<protocol::Outcome> end = termination_reason_of(state))
        throw Error(end->message);
      const Json::List containers = list_at(state, "/status/containerStatuses");
      const auto running = std::count_if(containers.begin(), containers.end(), is_running);
      std::string address = text_at(state, "/status/podIP");
      if (!address.empty() && running == std::ssize(list_at(state, "/spec/containers")))
        return address;
      const std::string waiting = condition_of(state, "PodScheduled", "False");
      if (!waiting.empty() && pending_reason.empty())
        announce("waiting for room in the cluster: " + waiting);
      pending_reason = waiting;
    }
  } catch (const Error& error) {
    if (error.code() != ETIMEDOUT) throw;
    fail("the Pod {} did not start in time{}; --backend-option start-timeout=DURATION waits longer",
         pod, pending_reason.empty() ? "" : ": " + pending_reason);
  }
  watcher.finish();
  fail("cannot follow the Pod {}: kubectl says: {}", pod, watcher.last_error_line());
}

// Polls a few times, as the kubelet takes a moment to update the Pod's status.
std::optional<protocol::Outcome> Cluster::diagnose(const std::string& pod) const {
  try {
    for (int attempt = 0; attempt < 4; ++attempt) {
      const remote::ToolOutput result = remote::call_tool(
          {.argv = command({"get", "pod", pod, "--ignore-not-found", "--output=json"}),
           .timeout = 15s,
           .is_cleanup = true});
      if (!result.has_succeeded) break;
      if (result.output.empty()) return protocol::Outcome{.message = "the Pod was deleted"};
      if (std::optional<protocol::Outcome> end =
              termination_reason_of(Json::parse_or_null(result.output)))
        return end;
      usleep(500'000);
    }
  } catch (const Error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

}  // namespace cordon::backend::kubernetes
