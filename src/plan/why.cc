#include "plan/why.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "plan/devcontainer_plan.h"
#include "plan/host/hidden.h"
#include "plan/layers/ceiling.h"
#include "plan/path_access.h"
#include "protocol/agent_paths.h"

namespace cordon::plan {
namespace {

// Names the matching assignment of `option` as the rule. The last one wins, as in the policy.
void attribute_to_rule(Explanation& explanation, const policy::Policy& policy,
                       std::string_view option, const auto& is_it) {
  const auto found = std::ranges::find_if(
      policy.assignments.rbegin(), policy.assignments.rend(),
      [&](const policy::Assignment& each) { return each.option() == option && is_it(each.value); });
  if (found == policy.assignments.rend()) return;
  explanation.rule = found->text();
  explanation.origin = found->origin;
}

bool any_value(const std::string& /*value*/) { return true; }

std::string describe_access(const PathAccess& found) {
  if (found.access == "absent")
    return "it is not in the sandbox, which has only what the plan lists";
  const std::string because =
      found.reason.is_requested() ? "" : fmt::format(" ({})", found.reason.text);
  if (found.access == "hidden") return fmt::format("{} is hidden{}", found.place, because);
  if (!found.shows_host)
    return fmt::format("the sandbox has its own {}{}, and the host's is out of reach", found.place,
                       because);
  std::string_view how = "allowed";
  if (found.access == "read") how = "read-only";
  if (found.access == "write") how = "writable, and writes change the real files";
  if (found.access == "staged") how = "writable, and writes are staged";
  return fmt::format("{}{} is {}", found.place, because, how);
}

Explanation explain_path(const std::string& text, const policy::Policy& policy, const Place& place,
                         const Plan& plan) {
  const auto real = [&](const std::string& path) {
    return resolve_path(absolute_path(path, place.current_directory, place.caller.home.path));
  };
  const ResolvedPath path = real(text);
  for (const Link& link : path.links) {
    if (access_to(link.path, plan).shows_host ||
        std::ranges::count(plan.mounts, link.path, &Mount::target) > 0)
      continue;
    return {absolute_path(text, place.current_directory, place.caller.home.path), true, "absent",
            fmt::format("the link {} is not in the sandbox; ask about {}, which it leads to",
                        link.path, path.path)};
  }
  const auto brings_it = [&](const Mount& mount) {
    return mount.kind == Mount::Kind::host && is_within(mount.target, protocol::agent::kTop) &&
           is_within(path.path, mount.source);
  };
  PathAccess found = access_to(path.path, plan);
  if (const auto mount = std::ranges::find_if(plan.mounts, brings_it);
      mount != plan.mounts.end() && !found.shows_host) {
    return {path.path, true, "read",
            fmt::format("the agent needs it, so it is read-only at {}",
                        rebase_path(path.path, mount->source, mount->target))};
  }
  // A hidden path outside all mounts has no mask in the plan, so the patterns are matched again.
  const HidePlaces places{place.workspace.path,
                          place.current_directory,
                          place.caller.home.path,
                          {place.workspace.path}};
  const auto hides_it = [&](const std::string& pattern) {
    return is_within_any(path.path, find_hidden({pattern}, {}, places).paths);
  };
  Explanation explanation{path.path, true};
  if (!found.shows_host) attribute_to_rule(explanation, policy, "hide", hides_it);
  if (!explanation.rule.empty() && found.access != "hidden")
    found = {"hidden", path.path, kHiddenByOption};
  const bool is_shadowed = found.access == "private" && path.exists() && path.path != found.place;
  explanation.access = is_shadowed ? "absent" : found.access;
  explanation.reason = describe_access(found);
  if (found.reason.origin == MountReason::Origin::system && path.exists() &&
      (path.status.st_mode & S_IROTH) == 0)
    explanation.reason += ", but the file's own mode may keep the command out";
  if (found.access == "hidden") {
    if (explanation.rule.empty() && found.reason.option == "hide")
      explanation.reason +=
          ", as it holds a secret, or was hidden when the staged changes were made";
  } else if (found.reason.is_requested()) {
    attribute_to_rule(explanation, policy, found.reason.option, [&](const std::string& value) {
      return found.access == "device" ? is_within(found.place, real(value).path)
                                      : real(value).path == found.place;
    });
  } else if (found.place == plan.workspace) {
    attribute_to_rule(explanation, policy, "mode", any_value);
  } else if (!found.shows_host && path.exists() && !exposure(path.path, place)) {
    const mode_t mode = path.status.st_mode;
    const char* option = S_ISCHR(mode) || S_ISBLK(mode) ? "--device" : "--ro";
    const policy::Denial denial{"", S_ISSOCK(mode) ? "--socket" : option, path.path};
    if (Ceiling(policy.ceiling, place).admits(denial)) explanation.remedy = denial.remedy();
  }
  return explanation;
}

// A path under the dev container's link is the project's. One that it would mount is not shown.
Explanation explain_path_in_container(const std::string& text, const policy::Policy& policy,
                                      const Place& place, const Plan& plan) {
  const DevcontainerPlan& container = *plan.devcontainer;
  const policy::Devcontainer& source = *container.source;
  const std::string path =
      normalize(absolute_path(text, place.current_directory, place.caller.home.path));
  if (!container.link.empty() && is_within(path, container.link)) {
    Explanation explanation =
        explain_path(rebase_path(path, container.link, source.link_target), policy, place, plan);
    explanation.reason += fmt::format("; {} is a link to it", container.link);
    if (explanation.rule.empty()) {
      explanation.rule = "workspaceFolder";
      explanation.origin = source.path;
    }
    return explanation;
  }
  Explanation explanation = explain_path(text, policy, place, plan);
  policy::ContainerVariables variables = source.variables;
  variables.local["HOME"] = place.caller.home.path;
  const auto holds_it = [&](const std::string& bind) {
    const std::string top = variables.expand(bind);
    return top.starts_with('/') && is_within(path, normalize(top));
  };
  if (!explanation.is_allowed() && std::ranges::any_of(container.settings.binds, holds_it))
    explanation.reason += fmt::format("; the mount of it in {} is ignored", source.path);
  return explanation;
}

std::pair<policy::Destination, std::optional<policy::Request>> parse_subject(
    std::string_view text) {
  const std::string whole(text);
  std::string method;
  if (const size_t space = text.find(' '); space != std::string_view::npos) {
    method = text.substr(0, space);
    text = trim(text.substr(space));
  }
  const bool is_url = text.find("://") != std::string_view::npos;
  const bool has_path = text.find('/', is_url ? text.find("://") + 3 : 0) != std::string_view::npos;
  const std::optional<policy::Url> url =
      policy::parse_url((is_url ? "" : "https://") + std::string(text));
  const auto path =
      url ? policy::parse_request_path(url->path.substr(0, url->path.find('?'))) : std::nullopt;
  if (!path)
    fail("'{}' is neither a path that exists, nor a host or URL; for a path, write ./{}", whole,
         whole);
  if (method.empty() && !has_path) return {url->destination, std::nullopt};
  return {url->destination, policy::Request{method.empty() ? "GET" : method, *path}};
}

Explanation explain_host(const std::string& text, const policy::Policy& policy, const Place& place,
                         const Plan& plan) {
  const policy::NetworkAccess& access = plan.network.access;
  const auto [to, request] = parse_subject(text);
  Explanation explanation{
      request ? fmt::format("{} {}{}", request->method, to.text(), request->path.normal)
              : to.text()};
  const bool is_loopback =
      to.host.name == "localhost" ||
      ((to.host == policy::Host{"", kLoopback4} || to.host == policy::Host{"", kLoopback6}) &&
       std::ranges::count(access.host_ports, to.port) > 0);
  policy::Verdict denial =
      is_loopback ? access.check_host_port(to.port) : access.check_connection(to);
  const std::vector<Address> pinned = access.pinned_addresses(to.host.name);
  const auto is_open = [&, to = to](Address each) { return !access.check_address(to, each); };
  const bool is_pinned_to_denied =
      !denial && !pinned.empty() && std::ranges::none_of(pinned, is_open);
  if (is_pinned_to_denied) denial = access.check_address(to, pinned.front());
  if (denial && !Ceiling(policy.ceiling, place).admits(*denial))
    denial = policy::Denial{fmt::format("{}, and {} forbids one", denial->reason, kCeilingFile)};
  const bool is_asked = denial && !is_loopback && !access.is_final(denial);
  const bool reaches_request = !denial && request && !is_loopback;
  if (reaches_request) denial = access.check_request(to, *request);
  const policy::Rule* rule = access.deciding_rule(
      is_pinned_to_denied ? policy::Destination{{"", pinned.front()}, to.port} : to,
      reaches_request ? request : std::nullopt);
  const bool is_denying =
      rule != nullptr &&
      std::ranges::any_of(access.deny, [&](const policy::Rule& each) { return &each == rule; });
  if (rule != nullptr && is_denying == denial.has_value() && rule->is_from_endpoint()) {
    attribute_to_rule(explanation, policy, "endpoint", [&](const std::string& value) {
      const policy::ApiEndpoint endpoint = policy::parse_endpoint(value);
      return endpoint.condition == rule->preset ||
             std::ranges::count(endpoint.variables, rule->preset) > 0;
    });
  } else if (rule != nullptr && is_denying == denial.has_value()) {
    attribute_to_rule(explanation, policy, is_denying ? "deny" : "allow",
                      [&](const std::string& value) {
                        return trim(value) == (rule->preset.empty() ? rule->text : rule->preset);
                      });
  } else if (is_loopback) {
    attribute_to_rule(explanation, policy, "host-port", [port = to.port](const std::string& value) {
      return policy::parse_port(value) == port;
    });
  } else if (is_asked || access.mode != policy::NetworkMode::allowlist) {
    attribute_to_rule(explanation, policy, is_asked ? "ask" : "network", any_value);
  }
  explanation.access = denial ? (is_asked ? "asked" : "denied") : "allowed";
  if (denial) {
    explanation.reason = denial->reason + (is_asked ? ", so it waits for `cordon approve`" : "");
    explanation.remedy = denial->remedy();
    return explanation;
  }
  explanation.reason =
      rule != nullptr || is_loopback ? "a rule allows it" : "the network is public";
  if (!request && !is_loopback && access.checks_requests(to))
    explanation.reason += ", for some methods and paths";
  if (to.host.is_name() && !is_loopback && pinned.empty())
    explanation.reason += ", unless its name leads to a private or denied address";
  return explanation;
}

}  // namespace

Explanation explain_to_workload(const std::string& text, const policy::Policy& policy,
                                const Place& place, const Plan& plan) {
  if (!text.starts_with('/')) return explain_host(text, policy, place, plan);
  const std::string path = normalize(text);
  const PathAccess found = access_to(path, plan);
  Explanation explanation{path, true, std::string(found.access), describe_access(found)};
  if (found.access == "absent") explanation.remedy = policy::Denial{"", "--ro", path}.remedy();
  return explanation;
}

Explanation explain_subject(const std::string& text, const policy::Policy& policy,
                            const Place& place, const Plan& plan) {
  const std::string first = text.substr(0, text.find('/'));
  const bool is_path = text.find_first_of("/.~") == 0 || try_stat(kCurrentDirectory, first) ||
                       (first != text && first.find_first_of(".: ") == std::string::npos);
  if (is_path && plan.devcontainer) return explain_path_in_container(text, policy, place, plan);
  return is_path ? explain_path(text, policy, place, plan)
                 : explain_host(text, policy, place, plan);
}

}  // namespace cordon::plan
