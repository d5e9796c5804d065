#include "cli/network_summary.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "cli/output.h"
#include "plan/host/project_tools.h"
#include "plan/layers/ceiling.h"
#include "plan/layers/layers.h"
#include "policy/settings.h"
#include "policy/units.h"
#include "supervisor/published_ports.h"
#include "sys/debug_log.h"

namespace cordon::cli {

std::string host_side_of(const policy::Publication& publication) {
  const std::string text = supervisor::host_side_of(publication, 1);
  return text.substr(0, text.rfind(':') + 1) + publication.host_port_text();
}

std::string proxy_address(const std::string& url) {
  return url.empty() ? "" : policy::parse_proxy(url)->destination.text();
}

std::vector<std::pair<std::string, std::string>> describe_network(
    const plan::NetworkPlan& network) {
  const policy::NetworkAccess& access = network.access;
  std::vector<std::pair<std::string, std::string>> rows = {
      {"mode", std::array{"none; a private loopback", "allowlist",
                          "public: the internet, but no private, loopback or metadata address"}
                   .at(static_cast<size_t>(access.mode))}};
  for (const auto& [label, rules] : {std::pair{"allow", &access.allow}, {"deny", &access.deny}}) {
    for (const policy::Rule& rule : *rules) {
      const bool has_default_ports = rules == &access.allow && rule.target.first_port == 0;
      const std::string remark = has_default_ports ? "ports 80 and 443" : rule.preset;
      rows.emplace_back(label,
                        remark.empty() ? rule.text : fmt::format("{}  ({})", rule.text, remark));
    }
  }
  if (access.asks) rows.emplace_back("ask", "what no rule covers waits for `cordon approve`");
  for (const policy::PinnedHost& host : access.pinned)
    rows.emplace_back("host", host.name + " is " + host.address.text());
  for (const uint16_t port : access.host_ports)
    rows.emplace_back("host port", std::to_string(port));
  for (const policy::Publication& each : network.published)
    rows.emplace_back("publish", fmt::format("{} at {}", each.port, host_side_of(each)));
  for (const policy::SecretUse& secret : access.secrets) {
    const std::string hosts =
        secret.written.empty() ? "no host" : join_strings(secret.written, ", ");
    rows.emplace_back("secret", secret.name + " goes to " + hosts);
  }
  for (const auto& [program, arguments] : network.added_arguments)
    rows.emplace_back("argument", program + " " + shell_line(arguments));
  if (!network.upstream.for_tunnels.empty())
    rows.emplace_back("proxy", proxy_address(network.upstream.for_tunnels));
  if (!network.upstream.for_plain_http.empty())
    rows.emplace_back("HTTP proxy", proxy_address(network.upstream.for_plain_http));
  if (network.needs_gateway())
    rows.emplace_back("idle timeout", policy::format_duration(network.idle_timeout));
  return rows;
}

namespace {

// Prints the incidents, and returns the options that would allow those connections.
std::vector<std::string> list_incidents(const supervisor::Incidents& incidents,
                                        std::string_view lister) {
  constexpr size_t kMaxShown = 8;
  std::vector<std::string> remedies;
  for (size_t index = 0; index < std::min(incidents.list.size(), kMaxShown); ++index) {
    const protocol::Incident& incident = incidents.list[index];
    const auto has_same_reason = [&](const protocol::Incident& each) {
      return each.why.reason == incident.why.reason;
    };
    if (std::ranges::any_of(incidents.cut, has_same_reason)) continue;
    print_notice(fmt::format("{} {}: {}",
                             incident.is_denial        ? "denied"
                             : incident.is_unswapped() ? "no secret went to"
                                                       : "could not reach",
                             incident.subject(), incident.why.reason));
    const std::string remedy = incident.why.remedy();
    if (!remedy.empty() && std::ranges::count(remedies, remedy) == 0) remedies.push_back(remedy);
  }
  if (incidents.list.size() > kMaxShown) {
    print_notice(fmt::format("and {}{} more{}", incidents.has_more ? "over " : "",
                             incidents.list.size() - kMaxShown,
                             lister.empty() ? "" : fmt::format(", which {} lists", lister)));
  }
  return remedies;
}

}  // namespace

void suggest_caches(const supervisor::Incidents& incidents, const plan::Plan& plan) {
  std::vector<std::string> hosts;
  hosts.reserve(incidents.list.size());
  for (const protocol::Incident& each : incidents.list) hosts.push_back(each.host);
  if (hosts.empty()) return;
  try {
    const plan::Place place = plan::find_place(plan.workspace);
    const policy::PolicyFile limits = plan::load_ceiling(place);
    for (const std::string& tool : plan::find_caches_for(hosts, plan, place)) {
      if (plan::Ceiling(limits, place).admits(policy::assignment_of("cache", tool)))
        print_notice(fmt::format(
            "your {0} cache may have what it wanted; to show it, add: --cache {0}", tool));
    }
  } catch (const Error& error) {
    debug("no cache is suggested: {}", error.what());
  }
}

void summarise_live_network(const supervisor::Incidents& incidents, const std::string& name) {
  constexpr std::string_view kAllow = "--allow ";
  for (const std::string& remedy : list_incidents(incidents, "`cordon log`")) {
    print_notice(remedy.starts_with(kAllow)
                     ? fmt::format("if you want to allow that, run: cordon allow {}{}",
                                   name.empty() ? "" : name + " ", remedy.substr(kAllow.size()))
                     : "if you want to allow that, start the sandbox again with: " + remedy);
  }
}

void summarise_network(const supervisor::Incidents& incidents, bool is_switched_off,
                       std::string_view lister) {
  if (incidents.gateway_failure)
    print_error("the gateway died, and the network was closed from then on: " +
                *incidents.gateway_failure);
  for (const protocol::Incident& each : incidents.cut)
    print_error(fmt::format("reset {}: {}", each.subject(), each.why.reason));
  std::vector<std::string> remedies = list_incidents(incidents, lister);
  if (!remedies.empty() && is_switched_off) remedies.emplace_back("--network allowlist");
  if (!remedies.empty())
    print_notice("if you want to allow that, add: " + join_strings(remedies, " "));
}

}  // namespace cordon::cli
